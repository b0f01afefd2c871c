"""A backlog in Nightloop's own format, such as another project's. Checkboxes under a task are its criteria."""

from nightloop.backlog import Backlog
from nightloop.importers.model import Item
from nightloop.importers.source import Source

NAME = "backlog"
RANK = 90
PLACES = ()


def recognises(source: Source) -> bool:
    """True if there are as many tasks as top-level checkboxes, and some task has a verify command or a dependency."""
    top_level_count = sum(not box.parent for box in source.checkboxes)
    tasks = Backlog(source.text).tasks.values() if top_level_count else ()
    return len(tasks) == top_level_count and any(task.verify or task.depends for task in tasks)


def read(source: Source) -> list[Item]:
    backlog = Backlog(source.text)
    return [
        Item(
            task.id,
            task.title,
            task.state == "done",
            depends=[id for id in task.depends if id not in backlog.indexed],
            details=task.text.partition("\n")[2],
            commands=list(task.verify),
            aside="blocked" if task.state == "blocked" else "",
        )
        for task in backlog.tasks.values()
    ]
