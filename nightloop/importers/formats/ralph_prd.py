"""Ralph's prd.json: stories that pass or do not. Unless they state dependencies, they go in order of priority."""

from typing import Any

from nightloop.importers.model import Item, run_in_order
from nightloop.importers.records import SourceRecord, any_has, records, to_item
from nightloop.importers.source import Source

NAME = "ralph-prd"
RANK = 40
PLACES = ("prd.json", "*/prd.json", "scripts/ralph/prd.json")

_KEYS = ("userstories", "stories")


def recognises(source: Source) -> bool:
    top = SourceRecord(source.data)
    if top.take(*_KEYS):
        return True
    entries = source.data if isinstance(source.data, list) else top.take("tasks")
    if entries:
        return any_has(entries, "passes")
    return bool(_stories(source.data))


def read(source: Source) -> list[Item]:
    # Ralph rewrites this file for each feature and numbers from US-001 again, so an id is unique only within a branch.
    source.part = SourceRecord(source.data).text("branchname")
    items = [to_item(record) for record in records(_stories(source.data), source)]
    if not any(task.depends for task in items):
        run_in_order([task] for task in sorted(items, key=lambda task: task.priority))
    return items


def _stories(data: Any) -> list[Any]:
    """Finds the stories at any depth. Some files group them in epics or phases, and some use their ids as keys."""
    if isinstance(data, list):
        return data if any_has(data, "passes") else [story for group in data for story in _stories(group)]
    if not isinstance(data, dict):
        return []
    if isinstance(listed := SourceRecord(data).take(*_KEYS), list):
        return listed
    if all("passes" in SourceRecord(part) for part in data.values()):
        return [{"id": id, **story} for id, story in data.items()]
    return [story for part in data.values() for story in _stories(part)]
