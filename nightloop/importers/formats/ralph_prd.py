"""Ralph's prd.json: stories that pass or do not. Unless they state dependencies, they go in order of priority."""

from typing import Any

from nightloop.importers.model import Item, in_steps
from nightloop.importers.records import Record, any_has, item, records
from nightloop.importers.source import Source

NAME = "ralph-prd"
RANK = 40
PLACES = ("prd.json", "*/prd.json", "scripts/ralph/prd.json")

_KEYS = ("userstories", "stories")


def recognises(source: Source) -> bool:
    top = Record(source.data)
    entries = source.data if isinstance(source.data, list) else top.take("tasks")
    return bool(top.take(*_KEYS) or (any_has(entries, "passes") if entries else _stories(source.data)))


def read(source: Source) -> list[Item]:
    # Each feature writes the same file anew, and starts again at US-001.
    source.part = Record(source.data).text("branchname")
    items = [item(record) for record in records(_stories(source.data), source)]
    if not any(task.depends for task in items):
        in_steps([task] for task in sorted(items, key=lambda task: task.priority))
    return items


def _stories(data: Any) -> list[Any]:
    """Wherever they stand: some files group them in epics or phases, or key them by id."""
    if isinstance(data, list):
        return data if any_has(data, "passes") else [story for group in data for story in _stories(group)]
    if not isinstance(data, dict):
        return []
    if isinstance(listed := Record(data).take(*_KEYS), list):
        return listed
    if all("passes" in Record(part) for part in data.values()):
        return [{"id": id, **story} for id, story in data.items()]
    return [story for part in data.values() for story in _stories(part)]
