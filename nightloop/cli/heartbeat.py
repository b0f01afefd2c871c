import click

from nightloop.cli.shared.options import with_any_project
from nightloop.modes.visible import agent_texts
from nightloop.state.project import Project


@click.command()
@with_any_project
def main(_project: Project) -> None:
    """Print the body for Codex's /goal. It works a task a turn, and ends the goal when there is nothing to do."""
    click.echo(agent_texts.text("heartbeat", steps=agent_texts.text("steps")))
