import atexit
import gc
lazy import json

import click

from nightloop.cli.shared.options import check_state, finds_project
from nightloop.state.project import Project
from nightloop.views.summary import Summary
from nightloop.views.terminal import layout, status_screen
lazy from nightloop.state import known_projects
lazy from nightloop.views import all_projects
lazy from nightloop.views.json import status_json
lazy from nightloop.views.terminal import project_list, status_watch


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON that is safe to share.")
@click.option("--all", "everywhere", is_flag=True, help="All your projects, the most urgent first.")
@click.option("--watch", is_flag=True, help="Keep it current until Ctrl-C.")
@click.option("--full", is_flag=True, help="Cut nothing to fit the screen.")
@click.option("--forget-missing", is_flag=True, help="Drop the projects whose folder has gone, and list the rest.")
@finds_project
def main(project: Project, as_json: bool, everywhere: bool, watch: bool, full: bool, forget_missing: bool) -> None:
    """See what needs you, what landed and what is next."""
    if forget_missing:
        known_projects.forget_missing()
        everywhere = True
    check_state(project, needs_state=not everywhere)
    if not (everywhere or project.state.is_dir()):
        project.backlog()  # This raises the error that says how to make one.

    def draw() -> str:
        if as_json:
            return _json(project, everywhere)
        width, height = layout.screen_size()
        if everywhere:
            return project_list.render(all_projects.by_urgency(), width)
        return status_screen.render(Summary(project), width, layout.UNBOUNDED if full else height)

    if watch:
        status_watch.follow(draw)
    else:
        gc.disable()  # Everything that is made is needed until the exit, so looking for garbage only wastes time.
        atexit.register(gc.freeze)
        click.echo(draw())
        gc.enable()


def _json(project: Project, everywhere: bool) -> str:
    return json.dumps(
        status_json.all_projects(all_projects.by_urgency()) if everywhere else status_json.status(Summary(project)),
        indent=2,
    )
