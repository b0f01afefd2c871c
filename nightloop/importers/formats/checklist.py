"""Any other Markdown file. Each checkbox is a task, and the tasks run from top to bottom."""

from nightloop.importers.checkboxes import Checkbox
from nightloop.importers.model import Item, leaves, run_in_order
from nightloop.importers.source import Source

NAME = "checklist"
RANK = 100
PLACES = ("TODO.md", "todo.md", "TASKS.md", "tasks.md", "PRD.md", "*PLAN.md", "*fix_plan.md", ".ralph/*fix_plan.md")


def recognises(source: Source) -> bool:
    return bool(source.lines)


def read(source: Source) -> list[Item]:
    item_by_box: dict[Checkbox | None, Item] = {}
    for box in source.checkboxes:
        if box.line.has_unknown_mark:
            source.notes.append(f"Line {box.line.number} has the mark [{box.line.mark}], and is left out. Make it [ ].")
            continue
        item_by_box[box] = box.as_item("", box.text)
        item_by_box[box].parent = item_by_box.get(box.parent)
    items = list(item_by_box.values())
    run_in_order([task] for task in leaves(items))
    return items
