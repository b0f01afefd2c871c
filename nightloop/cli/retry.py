import click

from nightloop.cli.shared import task_commands
from nightloop.model.actions import Retry
from nightloop.state.project import Project


@click.command()
@task_commands.task_ids("Every task that failed, or whose agent gave up.")
@click.option("--note", metavar="TEXT", default="", help="Guidance for its agents and critics.")
@task_commands.with_state
def main(project: Project, ids: tuple[str, ...], every: bool, note: str) -> None:
    """Give a blocked or skipped task another go, with its failures and token budget reset."""
    chosen = task_commands.chosen(project, Retry, ids, every)
    task_commands.decide(project, *(Retry(task_id, note) for task_id in chosen))
