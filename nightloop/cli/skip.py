import click

from nightloop.cli.shared import task_commands
from nightloop.model.actions import Skip
from nightloop.state.project import Project


@click.command()
@task_commands.task_ids("Every task that is blocked, or waits on a skipped one.")
@click.option("--reason", metavar="TEXT", default="", help="Why, for the backlog.")
@task_commands.with_state
def main(project: Project, ids: tuple[str, ...], every: bool, reason: str) -> None:
    """Set a task aside. It no longer runs or needs you."""
    chosen = task_commands.chosen(project, Skip, ids, every)
    task_commands.decide(project, *(Skip(task_id, reason) for task_id in chosen))
