import json

import click

from nightloop.cli.options import with_project
from nightloop.state.project import Project
from nightloop.views import screen
from nightloop.views.summary import Summary


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON that is safe to share.")
@click.option("--full", is_flag=True, help="Cut nothing to fit the screen.")
@with_project
def main(project: Project, as_json: bool, full: bool) -> None:
    """See what needs you, what landed and what is next."""
    if not project.state.is_dir():
        project.backlog()  # says how to make one
    if as_json:
        from nightloop.views import export

        click.echo(json.dumps(export.status(Summary(project)), indent=2))
    else:
        width, height = screen.size()
        click.echo(screen.render(Summary(project), width, screen.UNBOUNDED if full else height))
