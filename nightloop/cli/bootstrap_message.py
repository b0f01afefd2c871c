import shlex

import click

from nightloop.cli.options import with_project
from nightloop.state.project import Project
from nightloop.visible import wording


@click.command()
@with_project
def main(_project: Project) -> None:
    """Print the message to paste into the Codex TUI. It sets the project up, and starts no task."""
    from nightloop.visible.source import source

    click.echo(wording.text("bootstrap", source=shlex.quote(source())))
