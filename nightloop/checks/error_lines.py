"""Reads a failed check's output as the lines that may each be an error. No one tool's format is parsed."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_PLACE = re.compile(r"\w\.\w+[:(]\d|^\s*[\w./-]*[A-Za-z]:\d+[: ]|\w,? line \d+|^\s*\^[-^]+ \w")
_PLACE_BELOW = re.compile(r"\n\s*--> ")  # As rustc and ruff print it.
_PLACE_UNDER_HEADING = re.compile(r"\s*\d+:\d+\s")
_FIRST_WORD = re.compile(r"[^\s:]*")
_HEADING = re.compile(r"(\S*[./]\w+):?")
_QUOTED_CODE = re.compile(r"^[\s>\d]*[|│]|^\s*(\.\.\.|:::.*|-+)\s*$")
_UNDERLINED_CODE = re.compile(r"^(?!\S+:\d).*\n *([~^]+\.*$|(?=\^-))", re.MULTILINE)
# A message above its underlined code. mypy wraps it, and a longer line number moves the breaks.
_WRAPPED = re.compile(r"^\S+:\d+:.*(\n(?!\S+:\d+:) ?\S.*){1,20}(?=\n .*\n +[~^]+\.*$)", re.MULTILINE)
_DIFF_HEADING = re.compile(r"\+\+\+ ([^\t]+)|Diff in (.+?)(?::| at line )\d+:$")
_DIFF_FRAME = re.compile(r"(diff|index|---|@@|\\) ")
_EDIT_BESIDE_NUMBERS = re.compile(r" *(?:\d+ *|\d+  +│)? ([-+](?:\s.*)?)$")
_COLOUR_RESET = re.compile(r"^\(B(?=[-+ ])")  # What is left of the escape that rustfmt prints before a line.
_HINT = re.compile(r"(^|: |= )\s*(note|help|hint|info):|^\s+[iℹ] ", re.IGNORECASE)
_SUCCESS = re.compile(r"^\s*(ok|PASS|✓|✔)\s|[\s.)](?<!not )(ok|passed|skipped)\W*$", re.IGNORECASE)
_TALLY = re.compile(
    r"\b\d+ (\w+ ){0,2}(error|warning|problem|issue|offense|violation|file|fix|package|passed|failed)", re.I
)
_ERROR_TALLY = re.compile(r"\b(\d+) (?:error|problem|issue|offense|violation)s?\b", re.I)
_RULE = re.compile(r"([^\w\s])\1{3,}")  # Its length depends on what it pads or underlines.
_NUMBER = re.compile(r"\b(?=[a-f]*\d)[\da-f]{7,}\b|\b\d[\d.]*(\s?(ms|s|m)\b)?")


class OutputLine(NamedTuple):
    text: str
    is_placed: bool  # It points into a file, by a line number or as an edit in a diff.

    @property
    def key(self) -> str:
        """The same wherever in its file the error is."""
        return " ".join(_NUMBER.sub("0", _RULE.sub(r"\1", self.text)).split())


def read(output: str) -> list[OutputLine]:
    """Leaves out quoted code, hints, tallies and successes. A line under a file's name gets that name."""
    output = _WRAPPED.sub(lambda match: match[0].replace("\n", " "), output)
    return list(_lines(_UNDERLINED_CODE.sub("", _PLACE_BELOW.sub(" --> ", output))))


def tally(output: str) -> int:
    """How many errors the check says that it found."""
    lines = (line for line in output.splitlines() if not (_QUOTED_CODE.search(line) or _PLACE.search(line)))
    return sum(int(count) for line in lines for count in _ERROR_TALLY.findall(line))


def _lines(output: str) -> Iterator[OutputLine]:
    heading = diffed = ""
    edited = ""  # The file that numbered edits belong to. Those below a hint only show how to mend an error.
    for line in output.splitlines():
        line = _COLOUR_RESET.sub("", line)
        text = line.strip()
        if not text or _DIFF_FRAME.match(line):
            continue
        if start := _DIFF_HEADING.match(line):
            diffed = start[1] or start[2]
        elif diffed and line[0] in "+- ":
            if line[0] != " ":
                yield OutputLine(f"{diffed}: {line}", True)
        elif edit := _EDIT_BESIDE_NUMBERS.match(line):
            if edited:
                yield OutputLine(f"{edited}: {edit[1]}", True)
        elif _QUOTED_CODE.search(line):
            continue
        elif _HINT.search(line):
            edited = ""
        elif _PLACE_UNDER_HEADING.match(line):
            yield OutputLine(f"{heading}:{text}", True)
        else:
            diffed = ""
            if not line[0].isspace():
                edited = _FIRST_WORD.findall(line.rpartition(" --> ")[2])[0]
            if name := _HEADING.fullmatch(text):
                heading = name[1]
            if (is_placed := bool(_PLACE.search(line))) or not (_TALLY.search(line) or _SUCCESS.search(line)):
                yield OutputLine(text, is_placed)
