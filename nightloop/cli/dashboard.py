from contextlib import suppress

import click

from nightloop.cli.shared.options import with_any_project
from nightloop.errors import aim_advice
from nightloop.state import known_projects
from nightloop.state.project import Project
lazy from nightloop.views.web.server import Dashboard


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: any free one.")
@click.option("--open", "open_it", is_flag=True, help="Open it in your browser.")
@click.option("--allow-write", is_flag=True, help="Make each decision a button or a field on the page.")
@with_any_project
def main(project: Project, port: int, open_it: bool, allow_write: bool) -> None:
    """Serve live pages for all your projects, to this machine only. Ctrl-C ends it."""
    aim_advice(None)  # each page aims its advice at its own project
    if project.state.is_dir():
        known_projects.register(project)
    with Dashboard(port, allow_write=allow_write) as server, suppress(KeyboardInterrupt):
        click.echo(server.url)
        more = ", and decide as you can" if allow_write else ". To decide on the page, pass --allow-write"
        click.echo(f"Whoever has that address can read your tasks and diffs{more}. Ctrl-C ends it.", err=True)
        if open_it:
            click.launch(server.url)
        server.serve_forever()
