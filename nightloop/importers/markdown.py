"""Headings and checkboxes of a Markdown task list, read as leniently as people type them."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from nightloop.backlog import syntax
from nightloop.errors import UserError

MAX_BOXES = 100_000

_TICKS = {"x", "✓", "✔", "✅", "done"}
_ASIDE = {"~", "-", "!", "n/a", "skip", "skipped", "deferred", "blocked", "cancelled", "canceled"}
_OPEN = {"", "/", "?", ">", "o", "*", "wip", "todo"}
_MARKS = _TICKS | _ASIDE | _OPEN
_BOX = re.compile(
    rf"[\s>]*+(?P<bullet>(?:{syntax.BULLET}\s*+){{1,2}})?(?P<bold>\*\*)?"
    r"\[\s*+(?P<mark>[^\]\s\ufe0f]{0,9}+)\ufe0f?\s*+\](?![(:])(?P<text>.*)"
)
_BULLET = re.compile(rf"^(\s*+){syntax.BULLET}(?=\s++(?:```|~~~))")


class Line(NamedTuple):
    number: int
    text: str
    code: bool = False  # in a fence or a comment
    level: int = 0  # of a heading
    mark: str | None = None  # of a checkbox, in lower case
    words: str = ""  # of a heading or a checkbox

    @property
    def ticked(self) -> bool:
        return self.mark in _TICKS

    @property
    def doubtful(self) -> bool:
        """`- [P] text` may be a task with a mark of its author's own, or a remark about a tag."""
        return self.mark is not None and self.mark not in _MARKS

    @property
    def aside(self) -> str:
        """Why the task is not to be worked on."""
        if self.mark in _ASIDE:
            return f"marked [{self.mark}]"
        return "struck out" if self.words.startswith("~~") and self.words.count("~~") == 2 else ""


class Section(NamedTuple):
    head: Line
    body: list[Line]

    @property
    def steps(self) -> list[Line]:
        return [line for line in self.body if line.mark is not None and not line.doubtful]

    @property
    def done(self) -> bool:
        return self.head.ticked or (bool(self.steps) and all(step.ticked for step in self.steps))

    @property
    def text(self) -> str:
        return dedented(line.text for line in self.body if line.text.strip() != "---")


def lines(text: str, path: Path) -> list[Line]:
    found, fence, opener, boxes = [], "", Line(0, ""), 0
    for number, raw in enumerate(text.split("\n"), 1):
        if fence and _leaves_the_item(raw, opener.text):
            fence = ""
        was, fence = fence, syntax.fence_after(raw if fence else _BULLET.sub(r"\1 ", raw), fence)
        code = was or fence or raw.lstrip().startswith("<!--")
        found.append(Line(number, raw, code=True) if code else _line(number, raw))
        opener = opener if was else found[-1]
        if (boxes := boxes + (found[-1].mark is not None)) > MAX_BOXES:
            raise UserError(f"{path} is over the limit of {MAX_BOXES:,} checkboxes. Split it into smaller files.")
    if fence and any(_line(0, line.text).mark is not None for line in found[opener.number :]):
        raise UserError(f"{path}, line {opener.number}: this code fence or comment hides the tasks below it. Close it.")
    return found


def _leaves_the_item(text: str, opener: str) -> bool:
    """As in CommonMark, a fence inside a list item ends with that item, closed or not."""
    outdented = syntax.indent_of(text) + 2 <= syntax.indent_of(opener)
    return outdented and "<!--" not in opener and _line(0, text).mark is not None


def _line(number: int, text: str) -> Line:
    heading = syntax.HEADING.match(text)
    level, words = (len(heading[1]), text[heading.end() :].strip()) if heading else (0, "")
    box = _BOX.match(words if heading else text)
    if box and (rest := (box["text"].replace("**", "", 1) if box["bold"] else box["text"]).strip()):
        mark = box["mark"].lower()
        if mark in _MARKS or (box["bullet"] and not box["bold"] and len(mark) == 1 and not mark.isdigit()):
            return Line(number, text, level=level, mark=mark, words=rest)
    return Line(number, text, level=level, words=words)


def sections(document: Iterable[Line], task: re.Pattern[str]) -> Iterator[Section]:
    """A heading starts a section, except that one which names a `task` runs on to the next, or to a higher heading."""
    section = Section(Line(0, ""), [])
    for line in document:
        head = section.head
        if line.level and (line.level < max(head.level, 3) or task.match(line.words) or not task.match(head.words)):
            yield section
            section = Section(line, [])
        else:
            section.body.append(line)
    yield section


def dedented(texts: Iterable[str]) -> str:
    return textwrap.dedent("\n".join(text.expandtabs(4).rstrip() for text in texts)).strip("\n")
