"""Any other Markdown: each checkbox is a task, from the top down."""

from nightloop.importers.boxes import Box
from nightloop.importers.model import Item, in_steps, leaves
from nightloop.importers.source import Source

NAME = "checklist"
RANK = 100
PLACES = ("TODO.md", "todo.md", "TASKS.md", "tasks.md", "PRD.md", "*PLAN.md", "*fix_plan.md", ".ralph/*fix_plan.md")


def recognises(source: Source) -> bool:
    return bool(source.lines)


def read(source: Source) -> list[Item]:
    found: dict[Box | None, Item] = {}
    for box in source.boxes:
        if box.line.doubtful:
            source.notes.append(f"Line {box.line.number} has the mark [{box.line.mark}], and is left out. Make it [ ].")
            continue
        found[box] = box.item("", box.text)
        found[box].parent = found.get(box.parent)
    items = list(found.values())
    in_steps([task] for task in leaves(items))
    return items
