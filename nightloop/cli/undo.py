import click

from nightloop.cli.shared import task_commands
from nightloop.model.actions import Undo
from nightloop.state.project import Project


@click.command()
@task_commands.task_id
@click.option("--note", metavar="TEXT", default="", help="What the next attempt should do otherwise.")
@click.option("--skip", is_flag=True, help="Set the task aside, so that no run redoes it.")
@click.option("--force", is_flag=True, help="Even if done tasks depend on it, or the project check then fails.")
@task_commands.with_state
def main(project: Project, task_id: str, note: str, skip: bool, force: bool) -> None:
    """Revert a landed task with a new commit, and reopen it. To keep its work and have it changed, use `revise`."""
    task_commands.decide(project, Undo(task_id, note, skip, force))
