"""Any other Markdown: each checkbox is a task, from the top down."""

from nightloop.importers import markdown
from nightloop.importers.model import Item, in_steps, leaves
from nightloop.importers.source import Source

NAME = "checklist"
RANK = 100
PLACES = ("TODO.md", "todo.md", "TASKS.md", "tasks.md", "PRD.md", "*PLAN.md", "*fix_plan.md", ".ralph/*fix_plan.md")


def recognises(source: Source) -> bool:
    return bool(source.lines)


def read(source: Source) -> list[Item]:
    found: dict[markdown.Box, Item] = {}
    for box in markdown.boxes(source.lines):
        found[box] = box.item("", box.text)
        found[box].parent = found[box.parent] if box.parent else None
    items = list(found.values())
    in_steps([task] for task in leaves(items))
    return items
