import shlex

import click

from nightloop.cli.shared.options import with_any_project
from nightloop.modes.visible import agent_texts
from nightloop.state.project import Project
lazy from nightloop.modes.visible.install_source import source


@click.command()
@with_any_project
def main(_project: Project) -> None:
    """Print the message to paste into the Codex TUI. It sets the project up, and starts no task."""
    click.echo(agent_texts.text("bootstrap", source=shlex.quote(source())))
