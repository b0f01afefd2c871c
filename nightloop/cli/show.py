import click

from nightloop.cli.shared import task_commands
from nightloop.state.project import Project
from nightloop.views.summary import Summary
from nightloop.views.terminal import show_task


@click.command()
@task_commands.task_id
@click.option("--attempt", type=click.IntRange(1), metavar="N", help="Only this attempt.")
@task_commands.with_state
def main(project: Project, task_id: str, attempt: int | None) -> None:
    """See a task's attempts, each with its plan, diff, verify output and findings."""
    click.echo(show_task.render(Summary(project), task_id, attempt))
