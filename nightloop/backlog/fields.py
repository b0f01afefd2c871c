"""Splits one task's lines into its fields."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from nightloop.backlog import syntax
from nightloop.backlog.hazards import MAX_COMMAND
from nightloop.backlog.syntax import FIELD, FIELDS, SPAN, VERIFY

_LIST_PREFIX = re.compile(rf"\s*+(?:{syntax.BULLET}\s++)?(?:\[.\]\s)?")


class Field(NamedTuple):
    name: str  # in lower case; empty for the task's own line and for lines that belong to no field
    start: int  # the field's first line, counting the task's own line as 0
    lines: list[int]  # the numbers of all its lines
    values: list[str]  # the text after the colon, then each further line that is not a quotation or code
    code: list[str]  # the lines inside its code fences


def fields_of(lines: list[str]) -> Sequence[Field]:
    return _split_fields(tuple(lines))


# Lint asks for the fields that reading a task has just split. Splitting them twice would slow `status` down.
@lru_cache(maxsize=1000)
def _split_fields(lines: tuple[str, ...]) -> list[Field]:
    fields = [Field("", 0, [0], [], [])]
    field_indent, fence = -1, ""
    for number, line in enumerate(lines[1:], 1):
        current, stripped = fields[-1], line.strip()
        previous_fence = fence
        if fence or stripped[:1] in "`~<":  # The test of the first character saves a search on most lines.
            fence = syntax.fence_after(line, fence)
        if not stripped or "-->" in (previous_fence, fence) or (stripped.startswith("<!--") and not previous_fence):
            continue  # Blank lines and HTML comments belong to no field.
        if previous_fence or fence or stripped[0] == ">":
            current.lines.append(number)
            if previous_fence and fence:
                current.code.append(line.rstrip())
            continue
        indent, match = syntax.indent_of(line), FIELD.match(line)
        name = syntax.field_name(match) if match else ""
        # A bullet with a known field's name starts a field even if it is indented too far, except in a description. A
        # nested `verify:` is left to the field that it is in.
        misplaced = match and match["bullet"] and name in FIELDS - {"verify"} and current.name != "description"
        if match and (indent <= field_indent + 1 or not current.name or misplaced):
            fields.append(Field(name, number, [number], [match["value"].strip()], []))
            field_indent = indent
        elif indent <= field_indent:
            fields.append(Field("", number, [number], [_LIST_PREFIX.sub("", line, 1).strip()], []))
        elif _continues_a_command(current, line):
            current.lines.append(number)
            current.values[-1] = current.values[-1].removesuffix("\\").rstrip() + " " + stripped
        else:
            current.lines.append(number)
            current.values.append(_LIST_PREFIX.sub("", line, 1).strip())
    return fields


def _continues_a_command(field: Field, line: str) -> bool:
    """Whether the line continues a verify command that was wrapped inside its backticks, or after an operator."""
    last = field.values[-1] if field.values else ""
    if len(last) > MAX_COMMAND or not (field.name == "verify" or VERIFY.search(last)):
        return False
    unfinished = last.endswith(("\\", "&&", "|")) or ("`" in last and "`" in SPAN.sub("", last))
    return unfinished and _LIST_PREFIX.sub("", line, 1) == line.lstrip() and not VERIFY.search(line)
