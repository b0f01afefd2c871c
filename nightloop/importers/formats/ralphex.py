"""A ralphex plan: each '### Task N:' section is a task, done when all its boxes are ticked. They go in order."""

import re

from nightloop.importers import boxes, markdown
from nightloop.importers.model import Item, in_steps
from nightloop.importers.source import Source

NAME = "ralphex"
RANK = 20
PLACES = ("docs/plans/*.md",)

# A label with a digit may be followed by a remark or a dash. One without, such as "A" or "Final", needs its colon.
_TASK = re.compile(
    r"\W{0,6}(?:task|iteration)\s++(?!(?:list|breakdown|details|summary|overview)\b)"
    r"(?P<id>[^\s:*0-9]*+[0-9](?>(?:\.?[^\s:*.])*)|[^:*]{1,30}+(?=\**:))[*_\s]*+(?:[:.]|[–—-]\s|(?=\()|$)[*_]*+\s*+",
    re.I,
)
_COMMAND = re.compile(r"\s*+[-*+]\s++(?:[^`:]*+:\s*+)?`([^`]++)`")


def recognises(source: Source) -> bool:
    """A plan may have no checkboxes at all. If it has some and none is under "Task N:", it is a checklist."""
    tasks = [section for section in markdown.sections(source.lines, _TASK) if _TASK.match(section.head.words)]
    return any((task.steps and ":" in task.head.words) or not source.boxes for task in tasks)


def read(source: Source) -> list[Item]:
    items: list[Item] = []
    commands: list[str] = []
    for section in markdown.sections(source.lines, _TASK):
        if label := _TASK.match(section.head.words):
            details = f"{section.text}\n\nThe whole plan: {source.path.name}"
            items.append(Item(label["id"], boxes.title_after(label), section.done, details=details))
        elif section.head.words.strip("*_: ").lower() == "validation commands":
            commands += filter(None, map(_command, section.body))
        else:
            source.leave_out(section.steps)
    for found in items:
        found.commands = commands
    in_steps([found] for found in items)
    return items


def _command(line: markdown.Line) -> str:
    if line.code:
        return "" if line.text.lstrip().startswith(("```", "~~~", "#", "<!--")) else line.text.strip()
    return listed[1] if (listed := _COMMAND.match(line.text)) else ""
