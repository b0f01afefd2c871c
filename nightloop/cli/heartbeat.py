import click

from nightloop.cli.options import with_project
from nightloop.state.project import Project
from nightloop.visible import wording


@click.command()
@with_project
def main(_project: Project) -> None:
    """Print the body for Codex's /goal. It works a task a turn, and ends the goal when there is nothing to do."""
    click.echo(wording.text("heartbeat", steps=wording.text("steps")))
