"""Arranges a Markdown file's checkboxes as a tree, each with the text under it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from nightloop.backlog import syntax
from nightloop.importers.markdown import Line, dedented
from nightloop.importers.model import Item

_LIST_ITEM = re.compile(rf"\s*+(?:{syntax.BULLET}\s|[>|]|---|\*\*\w[^*]*+\*\*:)")
_LONGEST_WRAP = 2000


@dataclass(eq=False)
class Checkbox:
    line: Line
    text: str  # including the lines that it wraps onto
    heading: Line | None
    parent: Checkbox | None
    body: list[str]  # the lines under it, other than nested checkboxes

    def as_item(self, id: str, title: str) -> Item:
        section = f"Section: {self.heading.content}" if self.heading else ""
        details = "\n".join(filter(None, [dedented(self.body), section]))
        return Item(id, title, self.line.ticked, details=details, aside=self.line.aside)

    def contains(self, line: Line) -> bool:
        """Whether a later line is nested under this checkbox."""
        if self.line.level:  # This checkbox is a heading, so it contains its whole section.
            return not line.level or line.level > self.line.level
        extra_indent = syntax.indent_of(line.text) - syntax.indent_of(self.line.text)
        required_indent = 1 if line.mark is None else 2
        return not line.level and extra_indent >= required_indent

    def add_line(self, line: Line) -> None:
        """Adds the line to the text if it continues a wrapped sentence, and otherwise to the body."""
        could_continue = bool(line.text.strip()) and not (line.code or self.line.level or _LIST_ITEM.match(line.text))
        if could_continue and not self.body and len(self.text) < _LONGEST_WRAP:
            self.text += " " + line.text.strip()
        else:
            self.body.append(line.text)


def tree(document: Iterable[Line]) -> list[Checkbox]:
    """Returns every checkbox in file order, each linked to its parent."""
    boxes: list[Checkbox] = []
    open_boxes: list[Checkbox] = []
    heading = None
    for line in document:
        while open_boxes and line.text.strip() and not line.code and not open_boxes[-1].contains(line):
            open_boxes.pop()
        if line.mark is not None:
            parent = open_boxes[-1] if open_boxes else None
            nearest_heading = parent.line if parent and parent.line.level else heading
            box = Checkbox(line, line.content, nearest_heading, parent, [])
            boxes.append(box)
            open_boxes.append(box)
        elif open_boxes:
            open_boxes[-1].add_line(line)
        elif line.level:
            heading = line
    return boxes


def labelled(boxes: list[Checkbox], label: re.Pattern[str], notes: list[str]) -> dict[Checkbox, Item]:
    """Makes a task of each checkbox whose text starts with a label that holds an id, such as "T012".

    Any other checkbox becomes a criterion of the task that it is nested under. If there is no such task, it is left out
    with a note. A line with an unknown mark, such as "- [P] T012 ...", is a task only if no ordinary checkbox has the
    same id.
    """
    items: dict[Checkbox, Item] = {}
    owners: dict[Checkbox | None, Item] = {}
    task_ids = {match["id"] for box in boxes if not box.line.has_unknown_mark and (match := label.match(box.text))}
    for box in boxes:
        owner, match = owners.get(box.parent), label.match(box.text)
        if match and not (box.line.has_unknown_mark and match["id"] in task_ids):
            items[box] = owners[box] = box.as_item(match["id"], title_after(match))
            items[box].parent = owner
        elif owner:
            owners[box] = owner
            owner.criteria.append(" ".join([box.text, *box.body]))
        elif not box.line.has_unknown_mark:
            notes.append(f'Line {box.line.number} has no task id, and is left out: "{box.text[:60]}".')
    return items


def title_after(label: re.Match[str]) -> str:
    """Returns the text after the label, without the end of any emphasis that began in the label.

    For example, "**T001 Add login**" gives "Add login".
    """
    title = label.string[label.end() :]
    for emphasis in ("**", "~~"):
        left_open = label[0].count(emphasis) % 2 == 1
        if left_open:
            title = title.replace(emphasis, "", 1)
    return title


def mostly_labelled(boxes: list[Checkbox], label: re.Pattern[str]) -> bool:
    """Whether the file labels its tasks this way as a rule, rather than in a line or two by chance."""
    with_label = sum(1 for box in boxes if label.match(box.text))
    top_level = (box for box in boxes if not box.parent and not box.line.has_unknown_mark)
    without_label = sum(1 for box in top_level if not label.match(box.text))
    return with_label > without_label
