"""ralphy's tasks.yaml: tasks in order, where those of one parallel_group go side by side."""

from typing import Any

from nightloop.importers.model import Item, in_steps
from nightloop.importers.records import Record, any_has, item, records
from nightloop.importers.source import Source

NAME = "ralphy"
RANK = 50
PLACES = ("tasks.y*ml", "*-tasks.y*ml", ".ralphy/tasks.y*ml")


def recognises(source: Source) -> bool:
    tasks = _entries(source)
    return bool(tasks) and (source.is_yaml or any_has(tasks, "completed", "parallelgroup"))


def read(source: Source) -> list[Item]:
    items = []
    steps: dict[object, list[Item]] = {}
    for record in records(_entries(source), source):
        group = record.text("parallelgroup")
        items.append(item(record))
        steps.setdefault(items[-1] if group in ("", "0") else group, []).append(items[-1])
    in_steps(steps.values())
    return items


def _entries(source: Source) -> Any:
    return source.data if isinstance(source.data, list) else Record(source.data).take("tasks")
