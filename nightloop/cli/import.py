import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from nightloop import importers
from nightloop.backlog import Backlog
from nightloop.backlog.hazards import command_hazard
from nightloop.cli.dialogue import Dialogue, exits_at_a_limit, open_night
from nightloop.cli.options import on_terminal, with_project
from nightloop.errors import UserError, command
from nightloop.importers import Reading
from nightloop.state.project import Project
from nightloop.state.settings import CLIS
from nightloop.system.text import one_line


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--tag", metavar="TAG", help="Which tag of a Task Master file. Default: master.")
@click.option("--dry-run", is_flag=True, help="Show the file as it is read, and change nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print the file as it is read, as JSON.")
@click.option("--no-agent", is_flag=True, help="Give each task the project check and the whole project.")
@click.option("--yes", "-y", is_flag=True, help="Accept the file's commands, and the tasks if lint and the critic do.")
@click.option("--cli", type=click.Choice(CLIS), help="The agent CLI.")
@with_project
@exits_at_a_limit
def main(
    project: Project,
    file: Path,
    tag: str | None,
    dry_run: bool,
    as_json: bool,
    no_agent: bool,
    yes: bool,
    cli: str | None,
) -> int:
    """Takes the tasks from another tool's file. The file is never changed, and only new tasks are added."""
    reading = importers.read(file, tag)
    if dry_run:
        _tell(importers.merge(reading, Backlog(""), Backlog(""), project.root).notes if not as_json else reading.notes)
    elif no_agent:
        _import_alone(project, reading, yes=yes, quiet=as_json)
    else:
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            _import_with_agents(project, reading, yes=yes, cli=cli)
    if as_json:
        tasks = [{"id": t.id, "title": t.title, "done": t.done, "depends": t.depends} for t in reading.tasks]
        click.echo(json.dumps({"format": reading.format, "tasks": tasks}, indent=2))
    elif dry_run:
        _show(reading)
    return 0


def _show(reading: Reading) -> None:
    click.echo(f"{reading.format}: {len(reading.tasks)} tasks, {sum(task.done for task in reading.tasks)} done")
    for task in reading.tasks:
        after = f" (after {', '.join(task.depends)})" if task.depends else ""
        click.echo(f"[{'x' if task.done else ' '}] " + one_line(f"{task.id} {one_line(task.title, 100)}{after}"))


def _import_with_agents(project: Project, reading: Reading, *, yes: bool, cli: str | None) -> None:
    from nightloop.cli import importing

    importing.take(Dialogue(yes), open_night(project, cli=cli), reading)
    click.echo(f"Next: {command('run -i 30')}")


def _import_alone(project: Project, reading: Reading, *, yes: bool, quiet: bool) -> None:
    check = project.settings().check
    if not check:
        raise UserError("--no-agent verifies with the project check, and there is none. Set LOOP_CHECK in config.env.")
    if hazard := command_hazard(check):
        raise UserError(f"LOOP_CHECK {hazard}, so it cannot be a verify command. Change it.")

    def merge(accepted: list[str]) -> importers.Merged:
        backlog = project.backlog() if project.backlog_file.exists() else Backlog("")
        return importers.merge(
            reading, backlog, project.archive(), project.root, files=["**"], verify=[check], accepted=accepted
        )

    accepted = _accepted(merge([]).commands, yes=yes)  # asked before the lock is taken: a run may be going on
    with project.lock():
        merged = merge(accepted)
        if merged.added:
            project.write(project.backlog_file, merged.backlog.text)
    _tell(merged.notes)
    done = sum(merged.backlog.tasks[id].state == "done" for id in merged.added)
    added = f"Added {len(merged.added)} tasks ({done} done). Next: {command('run')}"
    click.echo(added if merged.added else "Nothing is new in that file.", err=quiet)


def _accepted(commands: list[str], *, yes: bool) -> list[str]:
    if not commands:
        return []
    click.echo("The file holds these commands:\n" + "\n".join(f"  {found}" for found in commands), err=True)
    if yes or (on_terminal() and click.confirm("Run them to verify their tasks?", err=True)):
        return commands
    _tell(["They are not accepted, and will not be run. To use one, add it to its task as a Verify line."])
    return []


def _tell(notes: list[str]) -> None:
    for note in notes:
        click.echo(f"note: {one_line(note, 500)}", err=True)
