"""Splits a backlog into blocks, such as tasks and headings. Joining their texts gives back the file exactly."""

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
_BEFORE_TASK = re.compile(r"\n(?=[-*+] \[[ xX!]\] \*{0,2}[Tt]ask [0-9])")


class Block(NamedTuple):
    kind: Kind  # "index" is the list under "Completed Task IDs"; "code" is a code fence or an HTML comment
    text: str
    task: Task | None = None


def blocks_of(text: str) -> list[Block]:
    """Splits the text before each task line, and scans the pieces one by one.

    A run reads nearly the same file again and again, so the result for each piece is cached.
    """
    blocks = [Block("code", BOM)] if text.startswith(BOM) else []
    pieces = _BEFORE_TASK.split(text.removeprefix(BOM))
    fence, fence_start = "", 0  # the fence that is open, and the position of the block that opened it
    for number, piece in enumerate(pieces, 1):
        # The first piece is not worth caching. It holds the completed index, which changes with every task.
        scan = _cached_scan if number > 1 else _scan
        scanned, left_open, closed_first_fence = scan(piece, number < len(pieces), fence)
        if left_open and (closed_first_fence or not fence):
            fence_start = len(blocks) + len(scanned) - 1
        blocks += scanned
        fence = left_open
    if fence:
        blocks[fence_start] = blocks[fence_start]._replace(kind="unclosed")
    return blocks


def over_limit(text: str) -> str:
    """Returns a message if the backlog is too large, and otherwise an empty string."""
    if max(text.count("\n"), text.count("\r")) > MAX_LINES or len(_BEFORE_TASK.findall(text)) > MAX_TASKS:
        return f"the backlog is over the limit of {MAX_TASKS:,} tasks or {MAX_LINES:,} lines. Split it."
    return ""


def _scan(piece: str, add_newline: bool, fence: str) -> tuple[list[Block], str, bool]:
    """Splits one piece into blocks. `fence` is the code fence that is open at its start, if any.

    Returns the blocks, the fence that is open at the end, and whether the piece got past its first block. If it began
    inside a fence, that last value says that this fence was closed.
    """
    lines = syntax.lines_of(piece + "\n" if add_newline else piece)
    blocks: list[Block] = []
    start, in_index = 0, False
    while start < len(lines):
        line = lines[start]
        if fence or syntax.fence_after(line, "") or line.lstrip().startswith("<!--"):
            end, fence = _fence_end(lines, start, fence)
            blocks.append(Block("code", "".join(lines[start:end])))
        elif TASK.match(line):
            end, in_index = _task_end(lines, start), False
            blocks.append(Block("task", "".join(lines[start:end]), read_task(lines[start:end])))
        elif HEADING.match(line):
            end, in_index = start + 1, bool(INDEX_HEADING.match(line))
            blocks.append(Block("heading", line))
        else:
            end = next((n for n in range(start + 1, len(lines)) if _may_open_a_block(lines[n])), len(lines))
            blocks.append(Block("index" if in_index else "prose", "".join(lines[start:end])))
        start = end
    return blocks, fence, len(blocks) > 1


_cached_scan = lru_cache(maxsize=MAX_TASKS + 1000)(_scan)
_may_open_a_block = re.compile(rf"\s*+(?:#|```|~~~|<!--|{syntax.BULLET}\s*+\[[ xX!\xa0]\]\W*+(?i:task))").match


def _fence_end(lines: list[str], start: int, fence: str) -> tuple[int, str]:
    """Returns the position after the line that closes the fence. If none does, also returns the open fence."""
    for position in range(start, len(lines)):
        if not (fence := syntax.fence_after(lines[position], fence)):
            return position + 1, ""
    return len(lines), fence


def _task_end(lines: list[str], start: int) -> int:
    """Returns the position after the last line of the task that begins at `start`.

    A task runs until the next task or a `##` heading. Unindented prose after its last field is not part of it.
    """
    margin = syntax.indent_of(lines[start])
    position = end = start + 1
    attached = True  # False after unindented prose, until the next field: indented lines then belong to the prose.
    fields_at_margin = False  # If the fields are not indented, a checkbox that is not indented is a criterion.
    while position < len(lines):
        line, after = lines[position], position + 1
        stripped, indent = line.lstrip(), syntax.indent_of(line)
        if stripped[:1] in "`~<" and syntax.fence_after(line, ""):
            after, unclosed = _fence_end(lines, position, "")
            if unclosed:
                break
            # An unindented code fence belongs to the task only if it follows directly. An unindented comment does not.
            attached = attached and (indent > margin or (position == end and stripped[0] != "<"))
            if attached:
                end = after
        elif not stripped or (indent <= margin and stripped.startswith("<!--")):
            pass
        elif indent <= margin + 1 and TASK.match(line):
            break
        elif indent > margin and attached:
            end = after
        elif syntax.is_field(line) or (CHECKBOX.match(line) and (fields_at_margin or VERIFY.search(line))):
            end, attached, fields_at_margin = after, True, indent <= margin
        elif stripped.startswith("## ") or any(kind.match(line) for kind in (INDEX_HEADING, CHECKBOX, NAMES_A_TASK)):
            break
        else:
            attached = False
        position = after
    return end
