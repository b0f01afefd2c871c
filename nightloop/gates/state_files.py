"""Refuses a change that writes in the state folder, which only the runner and the user may do."""

from collections.abc import Iterator

from nightloop.backlog.task import Task
from nightloop.gates.finding import Effect, Finding
from nightloop.state.project import FOLDER
from nightloop.system.change import Change
from nightloop.system.text import some


def check(task: Task, change: Change) -> Iterator[Finding]:
    if paths := [path for path in (*change.paths, *change.ignored) if FOLDER in path.lower().split("/")]:
        yield Finding(Effect.DISCARD, f"It writes the runner's state files: {some(paths)}. Leave {FOLDER}/ alone.")
