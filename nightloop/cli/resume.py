import click

from nightloop.cli import deciding
from nightloop.run import decisions
from nightloop.state.project import Project


@click.command()
@deciding.with_state
def main(project: Project) -> None:
    """Go on after a pause, or end the wait for a usage limit early."""
    deciding.conclude(project, decisions.resume(project))
