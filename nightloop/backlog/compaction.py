"""Reads and edits the completed index (the list under "Completed Task IDs"), and removes finished tasks."""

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
_NONE_ENTRY = re.compile(rf"^[^\S\r\n]*+{BULLET}[^\S\r\n]++[`(]?none[`)]?[^\S\r\n]*+(?:\r\n?|\n|\Z)", re.M | re.I)

_NOT_A_HEADING = 7  # a level below that of any real heading


def indexed(blocks: list[Block]) -> list[str]:
    return [id for block in blocks if block.kind == "index" for id in ENTRY.findall(block.text)]


def without(blocks: list[Block], gone: list[int]) -> list[Block]:
    """Removes the blocks at the positions in `gone`, and any doubled blank lines or empty sections that result."""
    kept: list[Block] = []
    for removed, next_removed in zip([-1, *gone], [*gone, len(blocks)], strict=True):
        following = blocks[removed + 1 : next_removed]
        if removed >= 0:
            if following and following[0].text.isspace() and kept and kept[-1].text.isspace():
                del following[0]
            if following or next_removed == len(blocks):
                _drop_empty_section(kept, following)
        kept += following
    return kept


def _drop_empty_section(kept: list[Block], following: list[Block]) -> None:
    """Removes the heading at the end of `kept` if `following` adds nothing to its section. Changes both lists.

    The document's title and the heading of the completed index always stay.
    """
    blanks_after = 1 if following and following[0].text.isspace() else 0
    blanks_before = 1 if kept and kept[-1].text.isspace() else 0
    position = len(kept) - blanks_before - 1
    if position < 0:
        return
    # The end of the file ends a section, just as a heading of level 1 does.
    next_level = _heading_level(following[blanks_after]) if len(following) > blanks_after else 1
    heading = kept[position]
    if max(next_level, 2) <= _heading_level(heading) < _NOT_A_HEADING and not INDEX_HEADING.match(heading.text):
        del kept[position:]
        del following[:blanks_after]


def _heading_level(block: Block) -> int:
    heading = syntax.HEADING.match(block.text) if block.kind == "heading" else None
    return len(heading[1]) if heading else _NOT_A_HEADING


def with_entries(blocks: list[Block], ids: list[str], bullet: str, newline: str) -> str:
    """Returns the text of the blocks, with the ids added to the completed index."""
    texts = [block.text for block in blocks]
    entries = "".join(f"{bullet} Task {id}{newline}" for id in ids)
    heading_position = next((n for n, block in enumerate(blocks) if _is_index_heading(block)), None)
    if heading_position is None:
        # A new index goes before the first task or section.
        position = next((n for n, block in enumerate(blocks) if block.task or _is_section_heading(block)), len(blocks))
        entries = f"## Completed Task IDs{newline}{entries}{newline}"
    else:
        position = heading_position + 1
        if position < len(blocks) and blocks[position].kind == "index" and (old_entries := texts[position].rstrip()):
            # The new entries go after the old ones, and before any blank lines. A placeholder "- none" is dropped.
            trailing = syntax.lines_of(texts[position][len(old_entries) :])
            end_of_last_entry, blank_lines = "".join(trailing[:1]), "".join(trailing[1:])
            entries = _NONE_ENTRY.sub("", syntax.ended(old_entries + end_of_last_entry, newline)) + entries
            texts[position] = blank_lines
    return syntax.ended("".join(texts[:position]), newline) + entries + "".join(texts[position:])


def _is_index_heading(block: Block) -> bool:
    return block.kind == "heading" and bool(INDEX_HEADING.match(block.text))


def _is_section_heading(block: Block) -> bool:
    return 1 < _heading_level(block) < _NOT_A_HEADING


def without_entry(blocks: list[Block], id: str) -> str:
    """Returns the text of the blocks, with the id removed from the completed index."""
    return "".join(
        ENTRY.sub(lambda entry: "" if entry[1] == id else entry[0], text) if kind == "index" else text
        for kind, text, _ in blocks
    )
