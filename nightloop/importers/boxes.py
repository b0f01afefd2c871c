"""A Markdown file's checkboxes as a tree, each with the text under it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from nightloop.backlog import syntax
from nightloop.importers.markdown import Line, dedented
from nightloop.importers.model import Item

_LIST_ITEM = re.compile(rf"\s*+(?:{syntax.BULLET}\s|[>|]|---|\*\*\w[^*]*+\*\*:)")
_LONGEST_WRAP = 2000


@dataclass(eq=False)
class Box:
    line: Line
    text: str  # with the lines that it wraps onto
    heading: Line | None
    parent: "Box | None"
    below: list[str]

    def item(self, id: str, title: str) -> Item:
        section = f"Section: {self.heading.words}" if self.heading else ""
        details = "\n".join(filter(None, [dedented(self.below), section]))
        return Item(id, title, self.line.ticked, details=details, aside=self.line.aside)

    def holds(self, line: Line) -> bool:
        if self.line.level:  # a heading that is itself a checkbox
            return not line.level or line.level > self.line.level
        deeper = syntax.indent_of(line.text) - syntax.indent_of(self.line.text)
        return not line.level and deeper >= (1 if line.mark is None else 2)

    def take(self, line: Line) -> None:
        wraps = line.text.strip() and not (line.code or self.line.level or _LIST_ITEM.match(line.text))
        if wraps and not self.below and len(self.text) < _LONGEST_WRAP:
            self.text += " " + line.text.strip()
        else:
            self.below.append(line.text)


def tree(document: Iterable[Line]) -> list[Box]:
    found: list[Box] = []
    open_boxes: list[Box] = []
    heading = None
    for line in document:
        while open_boxes and line.text.strip() and not line.code and not open_boxes[-1].holds(line):
            open_boxes.pop()
        if line.mark is not None:
            parent = open_boxes[-1] if open_boxes else None
            found.append(Box(line, line.words, parent.line if parent and parent.line.level else heading, parent, []))
            open_boxes.append(found[-1])
        elif open_boxes:
            open_boxes[-1].take(line)
        elif line.level:
            heading = line
    return found


def labelled(found: list[Box], label: re.Pattern[str], notes: list[str]) -> dict[Box, Item]:
    """The boxes whose text opens with an id. Any other is a step of the task above it, or else gets a note."""
    items: dict[Box, Item] = {}
    owners: dict[Box | None, Item] = {}
    certain = {match["id"] for box in found if not box.line.doubtful and (match := label.match(box.text))}
    for box in found:
        owner, match = owners.get(box.parent), label.match(box.text)
        if match and not (box.line.doubtful and match["id"] in certain):
            items[box] = owners[box] = box.item(match["id"], title_after(match))
            items[box].parent = owner
        elif owner:
            owners[box] = owner
            owner.criteria.append(" ".join([box.text, *box.below]))
        elif not box.line.doubtful:
            notes.append(f'Line {box.line.number} has no task id, and is left out: "{box.text[:60]}".')
    return items


def title_after(label: re.Match[str]) -> str:
    """Without the end of any emphasis that began in the label."""
    title = label.string[label.end() :]
    for emphasis in ("**", "~~"):
        title = title.replace(emphasis, "", label[0].count(emphasis) % 2)
    return title


def mostly(found: list[Box], label: re.Pattern[str]) -> bool:
    """Whether ids of this kind are the file's way, and not a chance likeness in a line or two."""
    with_id = sum(bool(label.match(box.text)) for box in found)
    return with_id > sum(not (box.parent or box.line.doubtful or label.match(box.text)) for box in found)
