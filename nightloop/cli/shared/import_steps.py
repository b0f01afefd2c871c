"""Takes an import into the backlog, for `import` and `init`."""

from collections.abc import Iterable, Sequence

import click

from nightloop import importers
from nightloop.backlog import Backlog
from nightloop.backlog.hazards import command_hazard
from nightloop.cli.shared.dialogue import Dialogue, accept, say
from nightloop.errors import UserError
from nightloop.state.project import Project
from nightloop.system.text import one_line
lazy from nightloop.run.runtime import Runtime
lazy from nightloop.setup import draft_requests


def take(dialogue: Dialogue, runtime: Runtime, reading: importers.Reading) -> None:
    """The setup stage fills in Files and verify commands."""
    project, backlog = runtime.project, runtime.project.backlog_or_empty()
    merged = importers.merge(reading, backlog, project.archive(), project.root)
    # With nobody to ask they go into the draft, where nothing runs them unless the draft is accepted.
    if accepted := _accepted(dialogue, merged.commands, unasked=True):
        merged = importers.merge(reading, backlog, project.archive(), project.root, accepted=accepted)
    tell(merged.notes)
    if not merged.added:
        say(_nothing_new(reading))
        return
    added = merged.backlog.text[len(backlog.text) :]
    text = added[added.index("## ") :]
    draft = draft_requests.fill(runtime, text, dialogue.answer, is_from_outside=reading.is_from_outside)
    dialogue.approve(draft)
    accept(draft)


def take_alone(dialogue: Dialogue, project: Project, reading: importers.Reading) -> None:
    """Each task gets the project check and the whole project."""
    check = project.settings().check
    if not check:
        raise UserError("--no-agent verifies with the project check, and there is none. Set LOOP_CHECK in config.env.")
    if hazard := command_hazard(check):
        raise UserError(f"LOOP_CHECK {hazard}, so it cannot be a verify command. Change it.")

    def merge(backlog: Backlog, accepted: Sequence[str] = ()) -> importers.Merged:
        return importers.merge(
            reading,
            backlog,
            project.archive(),
            project.root,
            files=["**"],
            verify=[check],
            accepted=accepted,
        )

    # Asked before the lock is taken: a run may be going on.
    offered = merge(project.backlog_or_empty()).commands if any(task.commands for task in reading.tasks) else []
    accepted = _accepted(dialogue, offered, unasked=dialogue.yes)
    merges: list[importers.Merged] = []

    def add_new_tasks(backlog: Backlog) -> Backlog:
        merges.append(merge(backlog, accepted))
        return merges[-1].backlog if merges[-1].added else backlog

    project.edit_backlog(add_new_tasks)
    merged = merges[-1]
    tell(merged.notes)
    done = sum(merged.backlog.tasks[id].state == "done" for id in merged.added)
    say(f"Added {len(merged.added)} tasks ({done} done)." if merged.added else _nothing_new(reading))


def _nothing_new(reading: importers.Reading) -> str:
    return f"Nothing is new in {reading.path if reading.is_from_outside else 'that file'}."


def tell(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"note: {one_line(note, 500)}", err=True)


def _accepted(dialogue: Dialogue, commands: list[str], *, unasked: bool) -> list[str]:
    """Shows the commands that the file holds. `unasked` is the answer where there is nobody to ask."""
    if not commands:
        return []
    click.echo("\n  ".join(["The file holds these commands:", *commands]), err=True)
    if click.confirm("Run them to verify their tasks?", err=True) if dialogue.asks else unasked:
        return commands
    tell(["They are not accepted, and will not be run. To use one, add it to its task as a Verify line."])
    return []
