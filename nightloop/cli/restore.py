import click

from nightloop.cli.shared import task_commands
from nightloop.model.actions import Restore
from nightloop.state.project import Project


@click.command()
@task_commands.task_id
@click.option("--attempt", type=click.IntRange(1), metavar="N", help="Default: the last that changed anything.")
@click.option("--branch", metavar="NAME", default="", help="The new branch.")
@task_commands.with_state
def main(project: Project, task_id: str, attempt: int | None, branch: str) -> None:
    """Get a rejected attempt as a branch. Your checkout stays as it is."""
    task_commands.decide(project, Restore(task_id, attempt, branch))
