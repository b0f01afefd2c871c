import click

from nightloop.cli.shared import task_commands
from nightloop.model.actions import Resume
from nightloop.state.project import Project


@click.command()
@task_commands.with_state
def main(project: Project) -> None:
    """Go on after a pause, or end the wait for a usage limit early."""
    task_commands.decide(project, Resume())
