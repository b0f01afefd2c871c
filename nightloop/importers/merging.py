"""Adds the tasks that were read from a file to a backlog."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from nightloop.backlog import Backlog, NewTask, Task
from nightloop.backlog.blocks import over_limit
from nightloop.backlog.hazards import command_hazard
from nightloop.errors import UserError
from nightloop.importers.model import Item, Reading
from nightloop.importers.ordering import DependencyOrder
from nightloop.system.files import MAX_TEXT_BYTES
from nightloop.system.text import one_line, plain, some

MAX_TITLE = 120


@dataclass(frozen=True)
class Merged:
    backlog: Backlog
    added: list[str]  # the ids that the new tasks have in the backlog
    commands: list[str]  # the commands that the file gives for the new tasks that are still open
    notes: list[str]


def merge(
    reading: Reading,
    backlog: Backlog,
    archive: Backlog,
    root: Path,
    *,
    files: Sequence[str] = (),
    verify: Sequence[str] = (),
    accepted: Sequence[str] = (),
) -> Merged:
    """Adds the tasks that neither backlog nor archive has, each with `files` and `verify`.

    A command from the file becomes a verify command only if it is in `accepted`: merge once, show the user
    `commands`, and merge again. Without `files` or `verify`, `Backlog.set_files` and `add_verify` must follow.
    """
    notes, origin = list(reading.notes), _origin(reading, root)
    sources = dict(_source_values(reading, origin))
    imported = _already_imported(sources, backlog, archive, notes)
    order = DependencyOrder(reading.tasks, set(imported), notes)
    new = sorted((item for item in order.tasks if item not in imported), key=lambda item: item.priority)
    # An item usually has one id in the backlog, but has several if its task has been split.
    ids = {item: [task.id for task in tasks] for item, tasks in imported.items()}
    ids |= {item: [id] for item, id in zip(new, backlog.new_ids(), strict=False)}
    offered = dict.fromkeys(command for item in new if not item.done for command in item.commands)
    commands = [command for command in offered if _check_command(command, notes)]
    allowed = set(commands).intersection(accepted)
    tasks = [
        NewTask(
            id=ids[item][0],
            title=one_line(item.title, MAX_TITLE),
            state="done" if item.done else "pending",
            files=tuple(files),
            verify=tuple(dict.fromkeys([*(command for command in item.commands if command in allowed), *verify])),
            depends=tuple(id for other in order.dependencies[item] for id in ids[other]),
            description=_description(item),
            criteria=tuple(item.criteria),
            source=sources[item],
            skipped=f"The source has it as {item.aside}" if item.aside and not item.done else "",
        )
        for item in new
    ]
    if aside := [task.id for task in tasks if task.skipped]:
        notes.append(f"Tasks {some(aside)} are skipped, since the source has set them aside.")
    merged = backlog.add(tasks, f"Imported from {origin}")
    if over_limit(merged.text) or len(merged.text.encode(errors="replace")) > MAX_TEXT_BYTES:
        raise UserError(f"{reading.path} would take the backlog over its size limit. Import it in smaller parts.")
    return Merged(merged, [task.id for task in tasks], commands, [one_line(note, 500) for note in notes])


def _origin(reading: Reading, root: Path) -> str:
    """Names the file for the backlog, such as "specs/001/tasks.md", or "tasks.json (feature-x)" for one of its tags."""
    if isinstance(reading.path, str):
        return one_line(reading.path)
    path, root = reading.path.resolve(), root.resolve()
    name = path.relative_to(root) if path.is_relative_to(root) else Path(path.parent.name, path.name)
    return f"{name} ({reading.part})" if reading.part else str(name)


def _source_values(reading: Reading, origin: str) -> Iterator[tuple[Item, str]]:
    """Yields each item with the value of its Source field, by which a later import recognises it.

    Positions shift when the file is edited, so an item without an id is identified by a hash of its title.
    """
    seen = Counter[str]()
    for item in reading.tasks:
        name = item.id if item.named else hashlib.sha256(item.title.encode()).hexdigest()[:8]
        source = one_line(item.key or f"{origin} #{name}", 1000)
        seen[source] += 1
        yield item, source if seen[source] == 1 else f"{source}~{seen[source]}"


def _already_imported(
    sources: dict[Item, str], backlog: Backlog, archive: Backlog, notes: list[str]
) -> dict[Item, list[Task]]:
    """Maps each item to the tasks that earlier imports made of it, and notes where the source has changed since."""
    by_source: dict[str, list[Task]] = {}
    archived = {id: task for id, task in archive.tasks.items() if id in backlog.indexed}
    for task in (archived | backlog.tasks).values():
        by_source.setdefault(task.source, []).append(task)
    imported = {item: by_source[source] for item, source in sources.items() if source in by_source}
    if ticked := [tasks[0].id for item, tasks in imported.items() if item.done and tasks[0].state != "done"]:
        notes.append(f"Tasks {some(ticked)} are now done in the source, but stay open here. Tick them if you agree.")
    unsplit = ((item, tasks[0]) for item, tasks in imported.items() if len(tasks) == 1)
    if renamed := [task.id for item, task in unsplit if task.title != one_line(item.title, MAX_TITLE)]:
        notes.append(f"Tasks {some(renamed)} now have other titles in the source. They are left as they are.")
    return imported


def _check_command(command: str, notes: list[str]) -> bool:
    """Returns whether the command may be offered as a verify command. If not, adds a note that says why."""
    is_plain_line = "\n" not in command and plain(command) == command
    fault = command_hazard(command) if is_plain_line else "is not one line of plain text"
    if fault:
        notes.append(f"The command `{one_line(command, 60)}` {fault}, and will not be run.")
    return not fault


def _description(item: Item) -> str:
    parts = [item.title if len(item.title) > MAX_TITLE else "", item.details.strip()]
    if group := item.parent:
        parts += [f"This is one part of: {group.title}", group.details.strip(), *group.criteria]
    return "\n\n".join(dict.fromkeys(filter(None, parts)))
