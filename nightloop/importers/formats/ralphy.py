"""ralphy's tasks.yaml. The tasks run in order, except that those of one parallel_group run side by side."""

from typing import Any

from nightloop.importers.model import Item, run_in_order
from nightloop.importers.records import SourceRecord, any_has, records, to_item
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
        task = to_item(record)
        items.append(task)
        if group in ("", "0"):  # A task in no group is a step of its own.
            steps[task] = [task]
        else:
            steps.setdefault(group, []).append(task)
    run_in_order(steps.values())
    return items


def _entries(source: Source) -> Any:
    return source.data if isinstance(source.data, list) else SourceRecord(source.data).take("tasks")
