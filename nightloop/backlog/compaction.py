"""The completed index, and moving finished tasks out of the backlog."""

import re

from nightloop.backlog import syntax
from nightloop.backlog.blocks import INDEX_HEADING, Block
from nightloop.backlog.syntax import BULLET, ID

ARCHIVE_TITLE = "# Backlog Archive\n\n"

ENTRY = re.compile(
    rf"(?:^|(?<=\r))[^\S\r\n]*+(?:{BULLET}[^\S\r\n]++)?[*_`]*+(?i:task)?[^\S\r\n]*+({ID})[*_`]*+"
    r"(?:[^\S\r\n]*+[:(<][^\r\n]*+)?[^\S\r\n]*+(?:\r\n?|\n|\Z)",
    re.M,
)
_NONE = re.compile(rf"^[^\S\r\n]*+{BULLET}[^\S\r\n]++[`(]?none[`)]?[^\S\r\n]*+(?:\r\n?|\n|\Z)", re.M | re.I)


def indexed(blocks: list[Block]) -> list[str]:
    return [id for block in blocks if block.kind == "index" for id in ENTRY.findall(block.text)]


def without(blocks: list[Block], gone: list[int]) -> list[Block]:
    """Less the tasks at those positions, the gaps that they leave, and any section heading that is left empty."""
    kept: list[Block] = []
    for start, stop in zip([-1, *gone], [*gone, len(blocks)], strict=True):
        following = blocks[start + 1 : stop]
        if start >= 0 and following and following[0].text.isspace() and kept and kept[-1].text.isspace():
            del following[0]
        if start >= 0 and (following or stop == len(blocks)):
            _drop_empty_section(kept, following)
        kept += following
    return kept


def _drop_empty_section(kept: list[Block], following: list[Block]) -> None:
    gap = 1 if following and following[0].text.isspace() else 0
    next_level = _level(following[gap]) if len(following) > gap else 1
    at = len(kept) - (2 if kept and kept[-1].text.isspace() else 1)
    if at >= 0 and max(next_level, 2) <= _level(kept[at]) < 7 and not INDEX_HEADING.match(kept[at].text):
        del kept[at:], following[:gap]


def _level(block: Block) -> int:
    heading = syntax.HEADING.match(block.text) if block.kind == "heading" else None
    return len(heading[1]) if heading else 7


def with_entries(blocks: list[Block], ids: list[str], bullet: str, newline: str) -> str:
    """The text of the blocks, with the ids added to the completed index."""
    texts = [block.text for block in blocks]
    entries = "".join(f"{bullet} Task {id}{newline}" for id in ids)
    at = next((n for n, block in enumerate(blocks) if block.kind == "heading" and INDEX_HEADING.match(block.text)), -1)
    if at < 0:
        at = next((n for n, block in enumerate(blocks) if block.task or 1 < _level(block) < 7), len(blocks))
        entries = f"## Completed Task IDs{newline}{entries}{newline}"
    elif (at := at + 1) < len(blocks) and blocks[at].kind == "index":
        listed = texts[at].rstrip()
        rest = syntax.lines_of(texts[at][len(listed) :])
        if listed:
            entries = _NONE.sub("", syntax.ended(listed + "".join(rest[:1]), newline)) + entries
            texts[at] = "".join(rest[1:])
    return syntax.ended("".join(texts[:at]), newline) + entries + "".join(texts[at:])


def without_entry(blocks: list[Block], id: str) -> str:
    return "".join(
        ENTRY.sub(lambda entry: "" if entry[1] == id else entry[0], text) if kind == "index" else text
        for kind, text, _ in blocks
    )
