"""Cuts one task's lines into its fields."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from nightloop.backlog import syntax
from nightloop.backlog.hazards import MAX_COMMAND
from nightloop.backlog.syntax import FIELD, FIELDS, SPAN, VERIFY

_ITEM = re.compile(rf"\s*+(?:{syntax.BULLET}\s++)?(?:\[.\]\s)?")


class Field(NamedTuple):
    name: str  # lower case; empty for lines that precede any field
    start: int  # lines of the task, from 0
    lines: list[int]
    values: list[str]  # the rest of the first line, and the lines that continue it, bar quotations and code
    code: list[str]


def fields_of(lines: list[str]) -> Sequence[Field]:
    return _cut(tuple(lines))


@lru_cache(maxsize=1000)  # lint asks again for what reading has just cut, which `status` cannot afford twice
def _cut(lines: tuple[str, ...]) -> list[Field]:
    found = [Field("", 0, [0], [], [])]
    depth, fence = -1, ""
    for number, line in enumerate(lines[1:], 1):
        current, bare = found[-1], line.strip()
        was, fence = fence, syntax.fence_after(line, fence) if fence or bare[:1] in "`~<" else ""
        if not bare or "-->" in (was, fence) or (bare.startswith("<!--") and not was):
            continue
        if was or fence or bare[0] == ">":
            current.lines.append(number)
            if was and fence:
                current.code.append(line.rstrip())
            continue
        indent, match = syntax.indent_of(line), FIELD.match(line)
        name = syntax.field_name(match) if match else ""
        misplaced = match and match["bullet"] and name in FIELDS - {"verify"} and current.name != "description"
        if match and (indent <= depth + 1 or not current.name or misplaced):
            found.append(Field(name, number, [number], [match["value"].strip()], []))
            depth = indent
        elif indent <= depth:
            found.append(Field("", number, [number], [_ITEM.sub("", line, 1).strip()], []))
        elif _continues_a_command(current, line):
            current.lines.append(number)
            current.values[-1] = current.values[-1].removesuffix("\\").rstrip() + " " + bare
        else:
            current.lines.append(number)
            current.values.append(_ITEM.sub("", line, 1).strip())
    return found


def _continues_a_command(field: Field, line: str) -> bool:
    """Is the line the rest of a verify command that was wrapped inside its backticks, or after an operator?"""
    last = field.values[-1] if field.values else ""
    if len(last) > MAX_COMMAND or not (field.name == "verify" or VERIFY.search(last)):
        return False
    unfinished = last.endswith(("\\", "&&", "|")) or ("`" in last and "`" in SPAN.sub("", last))
    return unfinished and _ITEM.sub("", line, 1) == line.lstrip() and not VERIFY.search(line)
