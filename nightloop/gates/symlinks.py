"""Refuses a symbolic link that points outside the project's own files."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from nightloop.backlog.task import Task
from nightloop.gates.finding import Effect, Finding
from nightloop.state.project import FOLDER
from nightloop.system.change import SYMLINK, Change


def check(task: Task, change: Change) -> Iterator[Finding]:
    for entry in change.entries:
        if entry.mode == SYMLINK and _leaves_project(entry.path, PurePosixPath(entry.target)):
            yield Finding(
                Effect.DISCARD, f"{entry.path} is a symlink that leaves the project. Link to a file inside it."
            )


def _leaves_project(link: str, target: PurePosixPath) -> bool:
    levels_up = target.parts.count("..")
    return (
        target.is_absolute()
        or levels_up > link.count("/")
        or ".." in target.parts[levels_up:]  # A ".." after a name could lead anywhere, if that name is a link.
        or any(part.lower() in (".git", FOLDER) for part in target.parts)
    )
