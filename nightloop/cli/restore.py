import click

from nightloop.cli import deciding
from nightloop.run import decisions_git
from nightloop.state.project import Project


@click.command()
@deciding.task_id
@click.option("--attempt", type=click.IntRange(1), metavar="N", help="Default: the last that changed anything.")
@click.option("--branch", metavar="NAME", default="", help="The new branch.")
@deciding.with_state
def main(project: Project, task_id: str, attempt: int | None, branch: str) -> None:
    """Get a rejected attempt as a branch. Your checkout stays as it is."""
    deciding.conclude(project, decisions_git.restore(project, task_id, attempt, branch))
