"""A ralphex plan: each '### Task N:' section is a task, done when all its boxes are ticked. They go in order."""

import re

from nightloop.importers import markdown
from nightloop.importers.model import Item, in_steps
from nightloop.importers.source import Source

NAME = "ralphex"
RANK = 20
PLACES = ("docs/plans/*.md",)

_TASK = re.compile(r"[*_]*+(?:task|iteration)\s++(?P<id>[^\s:*]++)[*_\s]*+:[*_]*+\s*+(?P<title>.*)", re.I)
_COMMAND = re.compile(r"\s*+[-*+]\s++(?:[^`:]*+:\s*+)?`([^`]++)`")


def recognises(source: Source) -> bool:
    return any(line.mark is not None for head, body in _sections(source) if _TASK.match(head.words) for line in body)


def read(source: Source) -> list[Item]:
    items: list[Item] = []
    commands: list[str] = []
    for head, body in _sections(source):
        boxes = [line for line in body if line.mark is not None]
        if task := _TASK.match(head.words):
            details = markdown.dedented(line.text for line in body if line.text.strip() != "---")
            done = bool(boxes) and all(box.ticked for box in boxes)
            title = task["title"].removesuffix("**")
            items.append(Item(task["id"], title, done, details=f"{details}\n\nThe whole plan: {source.path.name}"))
        elif head.words.strip("*_: ").lower() == "validation commands":
            commands += filter(None, map(_command, body))
        elif boxes:
            source.notes.append(
                f"{len(boxes)} checkboxes from line {boxes[0].number} are in no task, and are left out."
            )
    for found in items:
        found.commands = commands
    in_steps([found] for found in items)
    return items


def _sections(source: Source) -> list[tuple[markdown.Line, list[markdown.Line]]]:
    """A task's section takes in the deeper headings under it."""
    sections: list[tuple[markdown.Line, list[markdown.Line]]] = [(markdown.Line(0, ""), [])]
    for line in source.lines:
        head = sections[-1][0]
        if line.level and (_TASK.match(line.words) or line.level <= head.level or not _TASK.match(head.words)):
            sections.append((line, []))
        else:
            sections[-1][1].append(line)
    return sections


def _command(line: markdown.Line) -> str:
    if line.code:
        return "" if line.text.lstrip().startswith(("```", "~~~", "#", "<!--")) else line.text.strip()
    return listed[1] if (listed := _COMMAND.match(line.text)) else ""
