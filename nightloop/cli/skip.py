import click

from nightloop.cli import deciding
from nightloop.run import decisions
from nightloop.state.project import Project


@click.command()
@deciding.task_id
@click.option("--reason", metavar="TEXT", default="", help="Why, for the backlog.")
@deciding.with_state
def main(project: Project, task_id: str, reason: str) -> None:
    """Set a task aside. It no longer runs or needs you."""
    deciding.conclude(project, decisions.skip(project, task_id, reason))
