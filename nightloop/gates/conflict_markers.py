"""Checks that none of the markers from the runner's own merge are left in a change."""

from collections.abc import Iterator

from nightloop.backlog.task import Task
from nightloop.gates.finding import Effect, Finding
from nightloop.system.change import Change
from nightloop.system.merging import CONFLICT_MARKER
from nightloop.system.text import some


def check(task: Task, change: Change) -> Iterator[Finding]:
    if paths := [entry.path for entry in change.entries if any(map(CONFLICT_MARKER.match, entry.added))]:
        yield Finding(Effect.REPAIR, f"Conflict markers are left in {some(paths)}. Resolve them.", tuple(paths))
