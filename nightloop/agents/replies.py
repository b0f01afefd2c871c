"""Reads a worker's reply in free text."""

import re

from nightloop.system.text import one_line

_CODE_BLOCK = re.compile(r"^ *(`{3,}+)(\w?).*?^ *\1", re.MULTILINE | re.DOTALL)
_BLOCKED = re.compile(r"(?:^[-*_#>` ]{0,6}|[.!] )BLOCKED[*_]{0,2}:[*_]{0,2}\s*+(?!<)")
_LINE = re.compile(r"^.*\S.*$", re.MULTILINE)
_NOTE = re.compile(r"\W*NOTE\b")
_NOTE_LINE = re.compile(r"^[-*_#>` ]{0,6}NOTE[*_]{0,2}:[*_]{0,2}[ \t]*(\S.*(?:\n[ \t]+[^-*+\s].*)*)\n?", re.MULTILINE)
_NESTED = re.compile(r"\s|[>|]|(?:[-+*]|\d+[.)])\s")  # In a list, a quotation or a table.
_MARKED_UP = re.compile(r"[#`]")
_LABEL = re.compile(r"\W*(?!BLOCKED)[A-Z][A-Z_ -]+[*_`]*:")


def reason_for_giving_up(answer: str) -> str:
    """What follows `BLOCKED:`, where the agent says that for itself. Empty if it did not give up.

    A plan or a summary may also use the word, as the name of a state or in a message. Its place in the reply tells the
    two apart. In doubt the work goes on, since the critics and verify still stand in its way.
    """
    text = _CODE_BLOCK.sub(_unless_it_is_code, answer[-100_000:].rstrip())
    lines = [line for line in _LINE.finditer(text) if not _NOTE.match(line[0])]
    padded = ["", *(line[0].rstrip() for line in lines), ""]
    for number, line in enumerate(lines):
        marker = _BLOCKED.search(line[0])
        if marker and _stands_alone(*padded[number : number + 3]):
            return text[line.start() + marker.end() :].strip("`* \r\n")
    return ""


def notes_in(answer: str) -> list[str]:
    """The `NOTE:` lines, which are meant for the owner. One in a code block is a comment in that code."""
    text = _CODE_BLOCK.sub("", answer[-100_000:])
    return [one_line(note, 600) for note in _NOTE_LINE.findall(text) if not note.startswith("<")]


def without_notes(answer: str) -> str:
    return _NOTE_LINE.sub("", answer)


def _unless_it_is_code(block: re.Match[str]) -> str:
    """Some agents put their closing line in a fence that names no language."""
    return block[0].strip("` \r\n") if not block[2] and block.end() == len(block.string) else ""


def _stands_alone(before: str, line: str, after: str) -> bool:
    """Whether a line is a statement of its own, and no entry or example. Its neighbours are empty at the ends."""
    if not (before or _NESTED.match(line)):
        return True
    is_introduced = before.rstrip("*_").endswith(":")
    if _LABEL.match(before) or _LABEL.match(after):  # It is one of a series, as in OPEN:, BLOCKED:, DONE:.
        return False
    if before and after:
        is_inside_a_list = _NESTED.match(before) and _NESTED.match(after)
        return not (is_introduced or is_inside_a_list or _NESTED.match(line) or _MARKED_UP.match(line))
    return not (_NESTED.match(line) and (is_introduced or _NESTED.match(before or after)))
