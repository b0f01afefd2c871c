import click

from nightloop.cli.shared import task_commands
from nightloop.model.actions import Stop
from nightloop.state.project import Project


@click.command()
@task_commands.with_state
def main(project: Project) -> None:
    """End the run after the tasks in flight."""
    task_commands.decide(project, Stop())
