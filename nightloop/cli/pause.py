import click

from nightloop.cli import deciding
from nightloop.run import decisions
from nightloop.state.project import Project


@click.command()
@deciding.with_state
def main(project: Project) -> None:
    """Start no more tasks until `resume`. Those in flight finish."""
    deciding.conclude(project, decisions.pause(project))
