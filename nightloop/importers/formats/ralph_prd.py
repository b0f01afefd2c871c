"""Ralph's prd.json: stories that pass or do not. Unless they state dependencies, they go in order of priority."""

from typing import Any

from nightloop.importers.model import Item, in_steps
from nightloop.importers.records import Record, any_has, item, records
from nightloop.importers.source import Source

NAME = "ralph-prd"
RANK = 40
PLACES = ("prd.json", "*/prd.json", "scripts/ralph/prd.json")


def recognises(source: Source) -> bool:
    named = "userstories" in Record(source.data) or "stories" in Record(source.data)
    return named or any_has(_stories(source), "passes")


def read(source: Source) -> list[Item]:
    # Each feature writes the same file anew, and starts again at US-001.
    source.part = Record(source.data).text("branchname")
    items = [item(record) for record in records(_stories(source) or [], source)]
    if not any(task.depends for task in items):
        in_steps([task] for task in sorted(items, key=lambda task: task.priority))
    return items


def _stories(source: Source) -> Any:
    data = source.data
    return data if isinstance(data, list) else Record(data).take("userstories", "stories", "tasks", "features")
