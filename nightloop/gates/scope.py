"""Checks that a change stays inside its task's Files, apart from the lock files of the manifests among them."""

import posixpath
from collections.abc import Iterator

from nightloop.backlog.scope import covers
from nightloop.backlog.task import Task
from nightloop.gates.finding import Effect, Finding
from nightloop.system.change import Change
from nightloop.system.manifests import LOCK_FILES
from nightloop.system.text import some


def check(task: Task, change: Change) -> Iterator[Finding]:
    inside = [path for path in change.paths if not path.startswith("../") and covers(task.files, path)]
    inside += _other_spellings(change, inside)
    locks = {lock for path in (*task.files, *inside) for lock in _locks_of(path)}
    if outside := sorted(set(change.paths) - set(inside) - locks):
        yield Finding(Effect.PUT_BACK, f"It changes paths outside the task's Files: {some(outside)}.", tuple(outside))


def _other_spellings(change: Change, inside: list[str]) -> list[str]:
    """Either name covers a case-only rename. Putting half of it back would leave two files that some disks merge."""
    removed = {entry.old_path.casefold(): entry.old_path for entry in change.entries if entry.status in "DR"}
    added = [entry.path for entry in change.entries if entry.status in "AR" and entry.path.casefold() in removed]
    renames = [(removed[path.casefold()], path) for path in added]
    return [path for names in renames if any(name in inside for name in names) for path in names]


def _locks_of(manifest: str) -> Iterator[str]:
    """Yields where the manifest's lock files could be: beside it, or in any folder above it, as in a monorepo."""
    folder, name = posixpath.split(manifest)
    for lock in LOCK_FILES.get(name, ()):
        parts = folder.split("/") if folder else []
        yield from ("/".join([*parts[:depth], lock]) for depth in range(len(parts) + 1))
