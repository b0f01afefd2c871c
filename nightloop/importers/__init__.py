"""Reads other tools' task files. Each format is a module in `formats/`, which is found without being listed."""

import importlib
import pkgutil
from collections import Counter
from pathlib import Path
from typing import Protocol

from nightloop.errors import UserError
from nightloop.importers import formats, structured
from nightloop.importers.merging import Merged, merge
from nightloop.importers.model import Item, Reading
from nightloop.importers.source import Source
from nightloop.system.text import one_line

__all__ = ["Item", "Merged", "Reading", "find", "from_outside", "merge", "places", "read"]


class Format(Protocol):
    """What each module in `formats/` must define."""

    NAME: str
    RANK: int  # The formats are tried in order of rank, lowest first.
    PLACES: tuple[str, ...]  # globs for where a project usually keeps such a file

    def recognises(self, source: Source) -> bool: ...
    def read(self, source: Source) -> list[Item]: ...


def _formats() -> list[Format]:
    names = [module.name for module in pkgutil.iter_modules(formats.__path__)]
    found: list[Format] = [importlib.import_module(f"{formats.__name__}.{name}") for name in names]
    return sorted(found, key=lambda format: format.RANK)


def read(path: Path, tag: str | None = None) -> Reading:
    """Returns the file's tasks in the order in which it lists them. The content decides which format it is read as."""
    source = Source(path, tag)
    format = next((format for format in _formats() if format.recognises(source)), None)
    tasks = format.read(source) if format else []
    if not format or not tasks:
        raise UserError(f"{path} has no tasks: {source.why_empty()}")
    structured.check_task_limit(tasks, path)
    if tag and not source.tag_used:
        raise UserError(f"{path} has no tags. Leave out --tag.")
    _normalise_titles_and_ids(tasks, source.notes)
    _resolve_dependency_names(tasks)
    return Reading(format.NAME, path, tasks, source.notes, source.part)


def from_outside(format: str, place: str, tasks: list[Item], notes: list[str]) -> Reading:
    """For tasks that were fetched. Each must have a `key`."""
    _normalise_titles_and_ids(tasks, notes)
    return Reading(format, place, tasks, notes)


def _normalise_titles_and_ids(tasks: list[Item], notes: list[str]) -> None:
    """Gives each task a title of one line, and an id that no other has."""
    seen = Counter[str]()
    for number, task in enumerate(tasks, 1):
        task.title = one_line(task.title, len(task.title)) or f"Untitled task {task.id or number}"
        task.named = bool(task.id)
        task.id = task.id or str(number)
        seen[task.id] += 1
        if seen[task.id] > 1:
            notes.append(f"The id {task.id} is used again. Dependencies on it mean the first.")
            task.id += f"~{seen[task.id]}"


def _resolve_dependency_names(tasks: list[Item]) -> None:
    """Replaces each dependency with a task's id where it uses another letter case, the form "Task 3", or a title."""
    ids = {task.id for task in tasks}
    id_by_name = {
        name.lower(): task.id for task in reversed(tasks) for name in (task.title, f"task {task.id}", task.id)
    }
    for task in tasks:
        resolved = (name if name in ids else id_by_name.get(name.lower(), name) for name in task.depends)
        task.depends = list(dict.fromkeys(resolved))


def places() -> list[str]:
    """Globs for where projects keep the task files of each format."""
    return [glob for format in _formats() for glob in format.PLACES]


def find(root: Path) -> list[Path]:
    """The project's task files that have work left."""
    paths = dict.fromkeys(path for glob in places() for path in sorted(root.glob(glob)))
    return [path for path in paths if path.is_file() and _has_work(path)]


def _has_work(path: Path) -> bool:
    try:
        return not all(task.done for task in read(path).tasks)
    except UserError:
        return False
