"""Headings and checkboxes of a Markdown task list, read as leniently as people type them."""

import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from nightloop.backlog import syntax
from nightloop.errors import UserError
from nightloop.importers.model import Item

_BOX = re.compile(rf"\s*+(?:{syntax.BULLET}\s*+)?\[\s*+(?P<mark>[xX~/!?>✓✔✅-]?)\ufe0f?\s*+\](?![(:])(?P<text>.*)")
_LIST_ITEM = re.compile(rf"\s*+(?:{syntax.BULLET}\s|[>|]|---|\*\*\w[^*]*+\*\*:)")
_ASIDE = ("~", "-", "!")


class Line(NamedTuple):
    number: int
    text: str
    code: bool = False  # in a fence or a comment
    level: int = 0  # of a heading
    mark: str | None = None  # of a checkbox
    words: str = ""  # of a heading or a checkbox

    @property
    def ticked(self) -> bool:
        return self.mark in ("x", "X", "✓", "✔", "✅")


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
        aside = f"marked [{self.line.mark}]" if self.line.mark in _ASIDE else ""
        return Item(id, title, self.line.ticked, details=details, aside=aside)


def lines(text: str, path: Path) -> list[Line]:
    found, fence, opened = [], "", 0
    for number, line in enumerate(text.split("\n"), 1):
        was, fence = fence, syntax.fence_after(line, fence)
        opened = opened if was else number
        if was or fence or line.lstrip().startswith("<!--"):
            found.append(Line(number, line, code=True))
        elif heading := syntax.HEADING.match(line):
            found.append(Line(number, line, level=len(heading[1]), words=line[heading.end() :].strip()))
        elif (box := _BOX.match(line)) and box["text"].strip():
            found.append(Line(number, line, mark=box["mark"], words=box["text"].strip()))
        else:
            found.append(Line(number, line))
    if fence and any(_BOX.match(line.text) for line in found[opened:]):
        raise UserError(f"{path}, line {opened}: this code fence or comment hides the tasks below it. Close it.")
    return found


def boxes(document: Iterable[Line]) -> list[Box]:
    found: list[Box] = []
    open_boxes: list[Box] = []
    heading = None
    for line in document:
        if line.level:
            heading, open_boxes = line, []
            continue
        if line.text.strip() and not line.code:
            indent = syntax.indent_of(line.text)
            while open_boxes and indent < syntax.indent_of(open_boxes[-1].line.text) + (1 if line.mark is None else 2):
                open_boxes.pop()
        box = open_boxes[-1] if open_boxes else None
        if line.mark is not None:
            found.append(Box(line, line.words, heading, box, []))
            open_boxes.append(found[-1])
        elif box and not box.below and len(box.text) < 2000 and _wraps(line):
            box.text += " " + line.text.strip()
        elif box:
            box.below.append(line.text)
    return found


def _wraps(line: Line) -> bool:
    return bool(line.text.strip()) and not line.code and not _LIST_ITEM.match(line.text)


def dedented(texts: Iterable[str]) -> str:
    return textwrap.dedent("\n".join(text.expandtabs(4).rstrip() for text in texts)).strip("\n")


def labelled(found: list[Box], label: re.Pattern[str], notes: list[str]) -> dict[Box, Item]:
    """The boxes whose text opens with an id. Any other is a step of the task above it, or else gets a note."""
    items: dict[Box, Item] = {}
    owners: dict[Box | None, Item] = {}
    for box in found:
        owner = owners.get(box.parent)
        if match := label.match(box.text):
            title = box.text[match.end() :]
            title = title.replace("**", "", 1) if match[0].count("**") % 2 else title
            items[box] = owners[box] = box.item(match["id"], title)
            items[box].parent = owner
        elif owner:
            owners[box] = owner
            owner.criteria.append(" ".join([box.text, *box.below]))
        else:
            notes.append(f'Line {box.line.number} has no task id, and is left out: "{box.text[:60]}".')
    return items


def mostly(document: list[Line], label: re.Pattern[str]) -> bool:
    """Whether ids of this kind are the file's way, and not a chance likeness in a line or two."""
    found = boxes(document)
    with_id = sum(bool(label.match(box.text)) for box in found)
    return with_id > sum(not box.parent and not label.match(box.text) for box in found)
