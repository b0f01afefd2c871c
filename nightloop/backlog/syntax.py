"""Patterns for the kinds of line in a backlog, lenient enough for the ways in which people type them."""

import io
import re

from nightloop.backlog.task import State

BOM = "\ufeff"
MARKS: dict[State, str] = {"pending": " ", "done": "x", "blocked": "!"}
ID = r"[0-9]{1,9}(?>(?:\.[0-9]{1,9})*)"
BULLET = r"(?:[-+•]|\*(?!\*)|[0-9]+[.)])"

TASK = re.compile(
    rf"\s*+{BULLET}\s*+\[(?P<mark>[ xX!\xa0])\]\s*+(?P<em>[*_`]*+)(?i:task)\s*+(?P<id>{ID})(?![\w]|-\w)(?P<rest>.*)"
)
CHECKBOX = re.compile(rf"\s*+{BULLET}?\s*+\[(?P<mark>[^\]]?|\s*+[xX]?\s*+)\](?![(\[:])")
FIELD = re.compile(
    rf"(?P<lead>\s*+(?P<bullet>{BULLET}\s*+)?)(?P<em>[*_`]{{0,2}})(?P<name>[A-Za-z][A-Za-z _-]{{0,30}}?)"
    r"(?P<colon>(?P=em)\s?[:：]|\s?[:：](?P=em))\s*+(?P<value>.*)"
)
VERIFY = re.compile(r"(?<![\w:/.-])_{0,2}verify[*_`]{0,2}\s?[:：][*_`]{0,2}?(?=\s|`|$)", re.I)
HEADING = re.compile(r"\s*+(#{1,6})(?:\s|$)")
_OPENER = re.compile(r"\s*+(?:(`{3,}+)[^`]*$|(~{3,})|<!--)")
SPAN = re.compile(r"(?<!`)(`++)(.+?)(?<!`)\1(?!`)")

LOOP_FIELDS = ("fail count", "last failure summary", "blocked reason", "last verdict", "evidence path", "replaced by")
FIELDS = {"size", "files", "description", "completion criteria", "verify", "depends", "source", *LOOP_FIELDS}
_ALIASES = {
    "file": "files",
    "verify command": "verify",
    "verify commands": "verify",
    "depends on": "depends",
    "criteria": "completion criteria",
    "acceptance criteria": "completion criteria",
}


def lines_of(text: str) -> list[str]:
    """Splits text into lines that keep their line ends. Unlike `splitlines`, it breaks only at CR, LF and CRLF."""
    return io.StringIO(text, newline="").readlines()


def newline_of(text: str) -> str:
    found = re.search(r"\r\n?|\n", text)
    return found[0] if found else "\n"


def ended(text: str, newline: str) -> str:
    """Adds a line end to the text, unless it has one or is empty."""
    return text if text.endswith(("\n", "\r")) or text in ("", BOM) else text + newline


def indent_of(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs(4))


def field_name(field: re.Match[str]) -> str:
    name = field["name"].lower().replace("_", " ").replace("-", " ").strip()
    return _ALIASES.get(name, name)


def is_field(line: str) -> bool:
    field = FIELD.match(line)
    return field is not None and field_name(field) in FIELDS


def fence_after(line: str, fence: str) -> str:
    """Tracks code fences and HTML comments from line to line.

    `fence` is the marker that would close the one that is open before this line, such as "```" or "-->". The result is
    the same for after the line. Both are empty if none is open.
    """
    if not fence:
        opener = _OPENER.match(line)
        if not opener:
            return ""
        return opener[1] or opener[2] or ("" if "-->" in line else "-->")
    if fence == "-->":
        return "" if fence in line else fence
    stripped = line.strip()
    return "" if stripped.startswith(fence) and not stripped.strip(fence[0]) else fence
