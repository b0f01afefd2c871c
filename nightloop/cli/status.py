import atexit
import gc

import click

from nightloop.cli.options import with_project
from nightloop.state.project import Project
from nightloop.views import screen
from nightloop.views.summary import Summary


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON that is safe to share.")
@click.option("--all", "everywhere", is_flag=True, help="All your projects, the most urgent first.")
@click.option("--watch", is_flag=True, help="Keep it current until Ctrl-C.")
@click.option("--full", is_flag=True, help="Cut nothing to fit the screen.")
@click.option("--forget-missing", is_flag=True, help="Drop the projects whose folder has gone, and list the rest.")
@with_project
def main(project: Project, as_json: bool, everywhere: bool, watch: bool, full: bool, forget_missing: bool) -> None:
    """See what needs you, what landed and what is next."""
    if forget_missing:
        from nightloop.state import registry

        registry.forget_missing()
        everywhere = True
    if not (everywhere or project.state.is_dir()):
        project.backlog()  # says how to make one

    def draw() -> str:
        if as_json:
            return _json(project, everywhere)
        width, height = screen.size()
        if everywhere:
            from nightloop.views import attention

            return attention.render(attention.queue(), width)
        return screen.render(Summary(project), width, screen.UNBOUNDED if full else height)

    if watch:
        from nightloop.views import following

        following.follow(draw)
    else:
        gc.disable()  # all that is made is needed until the exit, so searching it for garbage is wasted time
        atexit.register(gc.freeze)
        click.echo(draw())
        gc.enable()


def _json(project: Project, everywhere: bool) -> str:
    import json

    from nightloop.views import attention, export

    return json.dumps(export.queue(attention.queue()) if everywhere else export.status(Summary(project)), indent=2)
