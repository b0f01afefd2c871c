import click

from nightloop.cli import deciding
from nightloop.run import decisions
from nightloop.state.project import Project


@click.command()
@deciding.with_state
def main(project: Project) -> None:
    """End the run after the tasks in flight."""
    deciding.conclude(project, decisions.stop(project))
