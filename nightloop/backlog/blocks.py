"""Cuts a backlog into blocks whose texts, joined, give the file back."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from nightloop.backlog import syntax
from nightloop.backlog.field_values import read_task
from nightloop.backlog.syntax import BOM, CHECKBOX, HEADING, ID, TASK, VERIFY
from nightloop.backlog.task import Task

MAX_TASKS = 20_000
MAX_LINES = 500_000

Kind = Literal["task", "heading", "index", "prose", "code", "unclosed"]

INDEX_HEADING = re.compile(r"\s*+#+[\s*_]*+completed\s++task\s++ids[\s*_:#]*$", re.I)
NAMES_A_TASK = re.compile(rf"[\s#]*+{syntax.BULLET}?[\s*_`]*+task\s*+{ID}[*_`]*+\s*+:", re.I)
_CUT = re.compile(r"\n(?=[-*+] \[[ xX!]\] \*{0,2}[Tt]ask [0-9])")


class Block(NamedTuple):
    kind: Kind  # "index" is the list under the completed heading; "code" takes in HTML comments
    text: str
    task: Task | None = None


def blocks_of(text: str) -> list[Block]:
    """A run reads nearly the same file again and again, so each task's piece of it is scanned only once."""
    blocks = [Block("code", BOM)] if text.startswith(BOM) else []
    pieces = _CUT.split(text.removeprefix(BOM))
    fence, opened = "", 0
    for number, piece in enumerate(pieces, 1):
        scan = _remembered if number > 1 else _scan  # the first holds the index, which changes every time
        found, left_open, closed = scan(piece, number < len(pieces), fence)
        if left_open and (closed or not fence):
            opened = len(blocks) + len(found) - 1
        blocks += found
        fence = left_open
    if fence:
        blocks[opened] = blocks[opened]._replace(kind="unclosed")
    return blocks


def over_limit(text: str) -> str:
    if max(text.count("\n"), text.count("\r")) > MAX_LINES or len(_CUT.findall(text)) > MAX_TASKS:
        return f"the backlog is over the limit of {MAX_TASKS:,} tasks or {MAX_LINES:,} lines. Split it."
    return ""


def _scan(piece: str, ends_line: bool, fence: str) -> tuple[list[Block], str, bool]:
    """Also gives the fence that is left open, and whether that is another than the one it began in."""
    lines = syntax.lines_of(piece + "\n" * ends_line)
    blocks: list[Block] = []
    at, in_index = 0, False
    while at < len(lines):
        line = lines[at]
        if fence or syntax.fence_after(line, "") or line.lstrip().startswith("<!--"):
            end, fence = _fence_end(lines, at, fence)
            blocks.append(Block("code", "".join(lines[at:end])))
        elif TASK.match(line):
            end, in_index = _task_end(lines, at), False
            blocks.append(Block("task", "".join(lines[at:end]), read_task(lines[at:end])))
        elif HEADING.match(line):
            end, in_index = at + 1, bool(INDEX_HEADING.match(line))
            blocks.append(Block("heading", line))
        else:
            end = next((n for n in range(at + 1, len(lines)) if _may_open_a_block(lines[n])), len(lines))
            blocks.append(Block("index" if in_index else "prose", "".join(lines[at:end])))
        at = end
    return blocks, fence, len(blocks) > 1


_remembered = lru_cache(maxsize=MAX_TASKS + 1000)(_scan)
_may_open_a_block = re.compile(rf"\s*+(?:#|```|~~~|<!--|{syntax.BULLET}\s*+\[[ xX!\xa0]\]\W*+(?i:task))").match


def _fence_end(lines: list[str], start: int, fence: str) -> tuple[int, str]:
    for at in range(start, len(lines)):
        if not (fence := syntax.fence_after(lines[at], fence)):
            return at + 1, ""
    return len(lines), fence


def _task_end(lines: list[str], start: int) -> int:
    """A task runs to the next one or to a `##` heading, less any prose at the margin that trails it."""
    margin = syntax.indent_of(lines[start])
    at = end = start + 1
    attached, flat = True, False
    while at < len(lines):
        line, after = lines[at], at + 1
        bare, indent = line.lstrip(), syntax.indent_of(line)
        if bare[:1] in "`~<" and syntax.fence_after(line, ""):
            after, unclosed = _fence_end(lines, at, "")
            if unclosed:
                break
            attached = attached and (indent > margin or (at == end and bare[0] != "<"))
            end = after if attached else end
        elif not bare or (indent <= margin and bare.startswith("<!--")):
            pass
        elif indent <= margin + 1 and TASK.match(line):
            break
        elif indent > margin and attached:
            end = after
        elif syntax.is_field(line) or (CHECKBOX.match(line) and (flat or VERIFY.search(line))):
            end, attached, flat = after, True, indent <= margin
        elif bare.startswith("## ") or any(kind.match(line) for kind in (INDEX_HEADING, CHECKBOX, NAMES_A_TASK)):
            break
        else:
            attached = False
        at = after
    return end
