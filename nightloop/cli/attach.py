import click

from nightloop.cli.shared.options import with_project
from nightloop.state.project import Project
lazy from nightloop.modes.visible import attach


@click.command()
@click.option("--check", is_flag=True, help="Report what is supported and what would happen. Changes nothing.")
@click.option("--idle", default=60, type=click.IntRange(0), metavar="SECONDS", help="Since the last key. Default: 60.")
@click.option("--thread", default="", metavar="ID", help="Which thread, where several TUIs are open on the project.")
@with_project
def main(project: Project, check: bool, idle: int, thread: str) -> int:
    """Steer the Codex TUI that is open on this project, a task a turn. Run it in a second terminal."""
    return (attach.check if check else attach.attach)(project, idle, thread, click.echo)
