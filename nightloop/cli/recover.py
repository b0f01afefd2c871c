import click

from nightloop.cli.shared.options import finds_project
from nightloop.errors import UserError, command
from nightloop.state import run_lock
from nightloop.state.project import FOLDER, Project
from nightloop.system.text import one_line, some


@click.command()
@click.option("--earlier", is_flag=True, help="Go back to the state from before you last started afresh.")
@click.option("--discard", is_flag=True, help="You meant to delete it: set the copy aside.")
@finds_project
def main(project: Project, earlier: bool, discard: bool) -> None:
    """Put back a .loop-agent/ that was deleted, as by `git clean -fdx`. No file that is there is overwritten."""
    if earlier and discard:
        raise click.UsageError("Choose one of --earlier and --discard.")
    if run_lock.holder(project.state):
        raise UserError(f"A run is going. End it with `{command('stop')}` first.")
    backup, go_back = project.backup, f"`{command('recover --earlier')}`"
    if discard:
        backup.set_aside()
        click.echo(f"The copy is set aside. {go_back} would still bring it back.")
        return
    set_aside = backup.earlier()
    if not (set_aside if earlier else backup.folder.is_dir()):
        other = f"There is an earlier one: {go_back}." if set_aside else f"Start with `{command('init')}`."
        raise UserError(f"Nightloop has no such copy of {project.state}. {other}")
    project.create(recovering=True)
    with project.lock():
        if earlier and set_aside:
            backup.swap_with(set_aside)
        names = backup.restore()
    if not names:
        click.echo(
            f"Nothing is missing from {FOLDER}/." + (f" For the state before this one: {go_back}." if set_aside else "")
        )
        return
    tops = sorted({name.partition("/")[0] for name in names})
    click.echo(f"Put back in {FOLDER}/: {one_line(some(tops, 20), 600)}.\nNext: {command('status')}")
