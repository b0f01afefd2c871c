"""Parses the board's YAML, and repairs the slips that people make in typing it, such as tabs and missing quotes.

A repair never adds or removes a line, so line numbers still match the user's file.
"""

import re

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import Node

from nightloop.errors import UserError
from nightloop.system.text import one_line

MAX_CHARACTERS = 32_000
MAX_LINES = 1000
_MAX_DEPTH = 30

# The file is parsed again after each repair, so the total work is limited. Both figures count characters.
_REPAIR_BUDGET = 200_000
_OVERHEAD_PER_PARSE = 3000

_LINE_WITH_VALUE = re.compile(
    r"(?P<head> *(?:- +)?[\w -]+:(?: +|(?=[^\s/]))| *- +)"  # `key: `, `- key: ` or `- `
    r"(?P<value>\S.*?)"
    r"(?: +#.*)? *"  # a comment
)
_NO_SPACE_AFTER_COLON = re.compile(r" *(- +)?\w+:[^\s/]")
_NESTING = re.compile(r"(?P<opens>[\[{])|(?P<closes>[\]}])|(?P<too_deep>(?:[-?] +){30}|^ {200})", re.MULTILINE)


def parse(text: str, file: str) -> tuple[Node | None, str]:
    """Returns the top node, or None for an empty file, and the repaired text to which the nodes' positions refer."""
    lines = _tidy_lines(text, file)
    first_error = ""
    for _ in range(_REPAIR_BUDGET // (len(text) + _OVERHEAD_PER_PARSE)):
        source = "\n".join(lines) + "\n"
        try:
            _check_depth(source, file)
            return YAML(typ="safe", pure=True).compose(source), source
        except MarkedYAMLError as error:
            marks = (error.problem_mark, error.context_mark)
            blamed = [mark.line for mark in marks if mark and mark.line < len(lines)]
            if not first_error:
                line = blamed[0] + 1 if blamed else len(lines)
                first_error = f"line {line}: {one_line(str(error.problem))}"
            if not _repair_one_line(lines, blamed):
                break
        except YAMLError as error:
            line = _line_at(source, getattr(error, "position", 0))
            raise UserError(f"{file}, line {line}: this holds a control character. Remove it.") from error
        except (OverflowError, ValueError) as error:
            raise UserError(f"{file} has a \\U escape that is no character. Use single quotes there.") from error
    raise UserError(f"{file}, {first_error}. Check the indentation there, and put text with : or # in quotes.")


def _tidy_lines(text: str, file: str) -> list[str]:
    lines = re.split(r"\r\n?|\n", text.removeprefix("\ufeff"), maxsplit=MAX_LINES)
    if len(text) > MAX_CHARACTERS or len(lines) > MAX_LINES:
        raise UserError(f"{file} is over the limit of {MAX_CHARACTERS:,} characters or {MAX_LINES:,} lines. Cut it.")
    # A tab counts as one level of the indentation that the rest of the file uses.
    indents = re.findall(r"^ {2,8}(?=[\w-])", text, re.MULTILINE)
    tab_width = min(map(len, indents), default=4)
    return [_tidy_line(line, tab_width) for line in lines]


def _tidy_line(line: str, tab_width: int) -> str:
    if re.fullmatch(r"(```\w*|%YAML .*)\s*", line):  # a pasted code fence, or a version directive
        return ""
    match = _LINE_WITH_VALUE.fullmatch(line)
    if match and match["value"].startswith("! "):
        # YAML would drop the shell's `!` as a tag, and the command would then mean the opposite.
        return match["head"] + _in_quotes(match["value"])
    # Tabs and no-break spaces stand for spaces at either end of the line, and after a dash or a key.
    line = line.rstrip(" \t\xa0")
    line = re.sub(r"^[ \t\xa0]+", lambda indent: indent[0].replace("\xa0", " ").expandtabs(tab_width), line)
    return re.sub(r"^( *(?:-|(?:- )?[\w -]+:))[\t\xa0]+", r"\1 ", line)


def _check_depth(source: str, file: str) -> None:
    """Refuses deep nesting, on which the parser takes quadratic time and then overflows the stack."""
    depth = 0
    for match in _NESTING.finditer(source):
        if match["opens"]:
            depth += 1
        elif match["closes"]:
            depth = max(0, depth - 1)
        if match["too_deep"] or depth > _MAX_DEPTH:
            line = _line_at(source, match.start())
            raise UserError(f"{file}, line {line}: this is nested more than {_MAX_DEPTH} deep. Flatten it.")


def _repair_one_line(lines: list[str], blamed: list[int]) -> bool:
    """Repairs, in place, the first line that it can of those whose indexes the parser blamed."""
    suspects = list(blamed)
    # `key:value` swallows the line after it, so the parser blames one line too late.
    if blamed and blamed[0] > 0 and _NO_SPACE_AFTER_COLON.match(lines[blamed[0] - 1]):
        suspects.insert(0, blamed[0] - 1)
    for index in suspects:
        if repaired := _with_value_quoted(lines[index]):
            lines[index] = repaired
            return True
    return False


def _with_value_quoted(line: str) -> str | None:
    """Quotes a value that is meant as text but is not valid YAML, such as `*.py` or `faster: much`."""
    match = _LINE_WITH_VALUE.fullmatch(line)
    if not match:
        return None
    head, value = match["head"].rstrip(), match["value"]
    is_list = value.startswith("[") and value.endswith("]")
    if is_list and "*" in value and not re.search("[\"'{]", value):
        globs = ", ".join(_in_quotes(glob.strip()) for glob in value[1:-1].split(","))
        return f"{head} [{globs}]"
    # These open YAML's own syntax, so quotes would hide a real mistake. `[ -f x ]`, with its space, is a shell test.
    if value[0] in "\"'|>{" or re.match(r"\[\S", value):
        return None
    return f"{head} {_in_quotes(value)}"


def _in_quotes(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _line_at(source: str, position: int) -> int:
    return source.count("\n", 0, position) + 1
