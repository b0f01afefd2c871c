import click

from nightloop.cli import deciding
from nightloop.run import decisions
from nightloop.state.project import Project


@click.command()
@deciding.task_id
@click.option("--note", metavar="TEXT", default="", help="Guidance for its agents and critics.")
@deciding.with_state
def main(project: Project, task_id: str, note: str) -> None:
    """Give a blocked or skipped task another go, with its failures and token budget reset."""
    deciding.conclude(project, decisions.retry(project, task_id, note))
