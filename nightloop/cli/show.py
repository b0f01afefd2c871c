import click

from nightloop.cli import deciding
from nightloop.state.project import Project
from nightloop.views import details
from nightloop.views.summary import Summary


@click.command()
@deciding.task_id
@click.option("--attempt", type=click.IntRange(1), metavar="N", help="Only this attempt.")
@deciding.with_state
def main(project: Project, task_id: str, attempt: int | None) -> None:
    """See a task's attempts, each with its plan, diff, verify output and findings."""
    click.echo(details.render(Summary(project), task_id, attempt))
