import click

from nightloop.cli.shared import task_commands
from nightloop.model.actions import Skip
from nightloop.state.project import Project


@click.command()
@task_commands.task_id
@click.option("--reason", metavar="TEXT", default="", help="Why, for the backlog.")
@task_commands.with_state
def main(project: Project, task_id: str, reason: str) -> None:
    """Set a task aside. It no longer runs or needs you."""
    task_commands.decide(project, Skip(task_id, reason))
