import click

from nightloop.cli.shared import task_commands
from nightloop.model.actions import Pause
from nightloop.state.project import Project


@click.command()
@task_commands.with_state
def main(project: Project) -> None:
    """Start no more tasks until `resume`. Those in flight finish."""
    task_commands.decide(project, Pause())
