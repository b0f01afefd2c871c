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
_CODE_OR_COMMENT = re.compile(r"(?P<code>(?P<ticks>`++|~{3,}+).*?(?P=ticks))|<!--.*?(?:-->|\Z)", re.DOTALL)


class Line(NamedTuple):
    number: int
    text: str
    code: bool = False  # whether it is in a code fence or an HTML comment
    level: int = 0  # 1 to 6 for a heading, and 0 for any other line
    mark: str | None = None  # what is between a checkbox's brackets, in lower case; None if it is no checkbox
    content: str = ""  # the text after the hashes of a heading, or after the brackets of a checkbox

    @property
    def ticked(self) -> bool:
        return self.mark in _TICKS

    @property
    def has_unknown_mark(self) -> bool:
        """Such a line is ambiguous: `- [P] text` may be a task with a custom mark, or a remark about the tag [P]."""
        return self.mark is not None and self.mark not in _MARKS

    @property
    def aside(self) -> str:
        """The reason why the task should not be worked on, or an empty string."""
        if self.mark in _ASIDE:
            return f"marked [{self.mark}]"
        return "struck out" if self.content.startswith("~~") and self.content.count("~~") == 2 else ""


class Section(NamedTuple):
    head: Line
    body: list[Line]

    @property
    def steps(self) -> list[Line]:
        return [line for line in self.body if line.mark is not None and not line.has_unknown_mark]

    @property
    def done(self) -> bool:
        return self.head.ticked or (bool(self.steps) and all(step.ticked for step in self.steps))

    @property
    def text(self) -> str:
        return dedented(line.text for line in self.body if line.text.strip() != "---")


def lines(text: str, path: Path) -> list[Line]:
    """Classifies each line as code, a heading, a checkbox or plain text."""
    parsed: list[Line] = []
    fence = ""  # what would close the code fence or comment that is open
    opener = Line(0, "")  # the line that opened it
    checkbox_count = 0
    for number, raw in enumerate(text.split("\n"), 1):
        if fence and _ends_list_item(raw, opener.text):
            fence = ""
        was_in_fence = bool(fence)
        # A fence can open on the line of a bullet, as in "- ```sh".
        fence = syntax.fence_after(raw if was_in_fence else _BULLET.sub(r"\1 ", raw), fence)
        if was_in_fence or fence or raw.lstrip().startswith("<!--"):
            line = Line(number, raw, code=True)
        else:
            line = _parse_line(number, raw)
        parsed.append(line)
        if not was_in_fence:
            opener = line
        if line.mark is not None:
            checkbox_count += 1
        if checkbox_count > MAX_BOXES:
            raise UserError(f"{path} is over the limit of {MAX_BOXES:,} checkboxes. Split it into smaller files.")
    if fence and any(_is_checkbox(line.text) for line in parsed[opener.number :]):
        raise UserError(f"{path}, line {opener.number}: this code fence or comment hides the tasks below it. Close it.")
    return parsed


def _ends_list_item(text: str, opener: str) -> bool:
    """Whether `text` is a checkbox outside the list item in which `opener` opened a code fence.

    As in CommonMark, such a fence ends with its list item, even if it was never closed.
    """
    outdented = syntax.indent_of(text) + 2 <= syntax.indent_of(opener)
    return outdented and "<!--" not in opener and _is_checkbox(text)


def _is_checkbox(text: str) -> bool:
    return _parse_line(0, text).mark is not None


def _parse_line(number: int, text: str) -> Line:
    level, content = 0, ""
    if heading := syntax.HEADING.match(text):
        level, content = len(heading[1]), text[heading.end() :].strip()
    if box := _BOX.match(content if heading else text):
        box_text = box["text"].replace("**", "", 1) if box["bold"] else box["text"]
        mark = box["mark"].lower()
        is_custom_mark = bool(box["bullet"]) and not box["bold"] and len(mark) == 1 and not mark.isdigit()
        if box_text.strip() and (mark in _MARKS or is_custom_mark):
            return Line(number, text, level=level, mark=mark, content=box_text.strip())
    return Line(number, text, level=level, content=content)


def sections(document: Iterable[Line], task_heading: re.Pattern[str]) -> Iterator[Section]:
    """Splits the document at its headings, except that a task's section keeps its subheadings."""
    section = Section(Line(0, ""), [])
    for line in document:
        if line.level and _starts_section(line, section.head, task_heading):
            yield section
            section = Section(line, [])
        else:
            section.body.append(line)
    yield section


def _starts_section(heading: Line, current: Line, task_heading: re.Pattern[str]) -> bool:
    """A task's section ends only at the next task, at a higher heading, or at a heading of level 1 or 2."""
    if heading.level < max(current.level, 3):
        return True
    return bool(task_heading.match(heading.content)) or not task_heading.match(current.content)


def dedented(texts: Iterable[str]) -> str:
    return textwrap.dedent("\n".join(text.expandtabs(4).rstrip() for text in texts)).strip("\n")


def without_comments(text: str) -> str:
    """Leaves out the HTML comments, which nobody sees on a rendered page. In code they are seen, and stay."""
    return _CODE_OR_COMMENT.sub(lambda match: match["code"] or "", text)
