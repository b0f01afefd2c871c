import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from nightloop import importers
from nightloop.backlog import Backlog
from nightloop.cli.shared import import_steps
from nightloop.cli.shared.dialogue import Dialogue, exits_at_a_limit, open_setup_runtime
from nightloop.cli.shared.options import with_project
from nightloop.errors import command
from nightloop.importers import Reading
from nightloop.state.project import Project
from nightloop.state.settings import CLIS
from nightloop.system.text import one_line
lazy from nightloop.forge import feedback, issues


@click.command()
@click.argument("file", type=click.Path(path_type=Path), required=False)
@click.option("--github", is_flag=True, help="Take the open GitHub issues that have the --label.")
@click.option("--label", metavar="NAME", help="With --github: which issues.")
@click.option("--pr", is_flag=True, help="Take the review comments and failed checks of this branch's pull request.")
@click.option("--tag", metavar="TAG", help="Which tag of a Task Master file. Default: master.")
@click.option("--dry-run", is_flag=True, help="Show the tasks as they are read, and change nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print the tasks as they are read, as JSON.")
@click.option("--no-agent", is_flag=True, help="Give each task the project check and the whole project.")
@click.option("--yes", "-y", is_flag=True, help="Accept the file's commands, and the tasks if lint and the critic do.")
@click.option("--cli", type=click.Choice(CLIS), help="The agent CLI.")
@with_project
@exits_at_a_limit
def main(
    project: Project,
    file: Path | None,
    github: bool,
    label: str | None,
    pr: bool,
    tag: str | None,
    dry_run: bool,
    as_json: bool,
    no_agent: bool,
    yes: bool,
    cli: str | None,
) -> int:
    """Takes the tasks from another tool's file, or from GitHub. It changes nothing there, and adds only new tasks."""
    if [bool(file), github, pr].count(True) != 1 or github != bool(label) or (tag and not file):
        raise click.UsageError("Give one of these: FILE [--tag TAG], --github --label NAME, or --pr.")
    if file:
        reading = importers.read(file, tag)
    else:
        reading = issues.labelled(project.root, label) if label else feedback.read(project)
    if dry_run:
        notes = reading.notes if as_json else importers.merge(reading, Backlog(""), Backlog(""), project.root).notes
        import_steps.tell(notes)
    else:
        dialogue = Dialogue(yes)
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            if no_agent:
                import_steps.take_alone(dialogue, project, reading)
            else:
                import_steps.take(dialogue, open_setup_runtime(project, cli=cli), reading)
            click.echo(f"Next: {command('run -i 30')}")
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
