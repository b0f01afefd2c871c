"""A ralphex plan: each '### Task N:' section is a task, done when all its boxes are ticked. They go in order."""

import re

from nightloop.importers import checkboxes, markdown
from nightloop.importers.model import Item, run_in_order
from nightloop.importers.source import Source

NAME = "ralphex"
RANK = 20
PLACES = ("docs/plans/*.md",)

# A label with a digit, such as "Task 2", may be followed by a colon, a full stop, a dash, a remark in brackets or
# nothing. A label without one, such as "Task A" or "Task Final", must be followed by a colon.
_TASK = re.compile(
    r"\W{0,6}(?:task|iteration)\s++(?!(?:list|breakdown|details|summary|overview)\b)"
    r"(?P<id>[^\s:*0-9]*+[0-9](?>(?:\.?[^\s:*.])*)|[^:*]{1,30}+(?=\**:))[*_\s]*+(?:[:.]|[–—-]\s|(?=\()|$)[*_]*+\s*+",
    re.I,
)
_COMMAND = re.compile(r"\s*+[-*+]\s++(?:[^`:]*+:\s*+)?`([^`]++)`")


def recognises(source: Source) -> bool:
    """A plan may have no checkboxes at all. If it has some and none is under "Task N:", it is a checklist."""
    tasks = [section for section in markdown.sections(source.lines, _TASK) if _TASK.match(section.head.content)]
    return any((task.steps and ":" in task.head.content) or not source.checkboxes for task in tasks)


def read(source: Source) -> list[Item]:
    items: list[Item] = []
    commands: list[str] = []
    for section in markdown.sections(source.lines, _TASK):
        if label := _TASK.match(section.head.content):
            details = f"{section.text}\n\nThe whole plan: {source.path.name}"
            items.append(Item(label["id"], checkboxes.title_after(label), section.done, details=details))
        elif section.head.content.strip("*_: ").lower() == "validation commands":
            commands += filter(None, map(_command, section.body))
        else:
            source.note_left_out(section.steps)
    for task in items:
        task.commands = commands
    run_in_order([task] for task in items)
    return items


def _command(line: markdown.Line) -> str:
    """Returns the command in a line of the "Validation Commands" section, or an empty string."""
    if line.code:
        return "" if line.text.lstrip().startswith(("```", "~~~", "#", "<!--")) else line.text.strip()
    return bullet[1] if (bullet := _COMMAND.match(line.text)) else ""
