"""Joins and takes apart additions to a changelog or a like list, so that each entry stays under its own heading."""

import re
from itertools import takewhile

_BULLET = re.compile(r"^[ \t]*[-*+] ", re.M)
_MARKED_HEADING = r"^#+ .*\n"
# Among bullets, a plain line that starts a paragraph is a heading too. It may be underlined.
_PLAIN_HEADING = r"(?:\A|(?<=\n\n)|(?<=\n\r\n)|(?<=\A\n)|(?<=\A\r\n))(?![-*+#] )\S.*\n(?:[-=~^]{3,}\r?\n)?"
_PLAIN_LEVEL = 99


def joined(ours: str, theirs: str) -> str:
    """Two additions at one place. Under each heading, the entries of `theirs` come last."""
    return _joined(ours, theirs, _headings(ours + theirs), share_a_heading=False)


def without(text: str, addition: str) -> str | None:
    """`text` less the entries of `addition`, whose headings later entries may need. None if one has been edited."""
    for part in _headings(addition).split(addition)[::2]:
        if entries := part.strip("\r\n"):
            text, count = re.subn(rf"^{re.escape(entries)}\r?\n(?![ \t]+[^-*+\s])", "", text, count=1, flags=re.M)
            if not count:
                return None
    return text


def _headings(text: str) -> re.Pattern[str]:
    return re.compile(f"({_MARKED_HEADING}|{_PLAIN_HEADING})" if _BULLET.search(text) else f"({_MARKED_HEADING})", re.M)


def _level(heading: str) -> int:
    return len(heading) - len(heading.lstrip("#")) or _PLAIN_LEVEL


def _joined(ours: str, theirs: str, headings: re.Pattern[str], *, share_a_heading: bool) -> str:
    level = min(map(_level, [*headings.findall(ours), *headings.findall(theirs)]), default=0)
    if not level:
        return _entries(ours, theirs, share_a_heading=share_a_heading)
    sections = _sections(ours, headings, level)
    titles = [title for title, _ in sections]
    for title, body in _sections(theirs, headings, level):
        if title in titles:
            at = titles.index(title)
            sections[at] = title, _joined(sections[at][1], body, headings, share_a_heading=True)
        else:
            sections.append((title, body))
    return "".join(title + body for title, body in sections)


def _sections(text: str, headings: re.Pattern[str], level: int) -> list[tuple[str, str]]:
    """Each heading of that level, with what is under it. The first is empty, for what comes before them."""
    starts = [match for match in headings.finditer(text) if _level(match[0]) == level]
    ends = [*(match.start() for match in starts), len(text)]
    later = [(match[0], text[match.end() : end]) for match, end in zip(starts, ends[1:], strict=True)]
    return [("", text[: ends[0]]), *later]


def _entries(ours: str, theirs: str, *, share_a_heading: bool) -> str:
    """What both begin with is kept once."""
    first, second = ours.splitlines(keepends=True), theirs.splitlines(keepends=True)
    start = len(list(takewhile(bool, map(str.__eq__, first, second, strict=False))))
    rest = second[start:]
    if (start or share_a_heading) and first[start:] and rest and not first[-1].strip():
        blank = first.pop()  # It belongs before the next heading, and not between the entries.
        rest += [blank] if rest[-1].strip() else []
    return "".join([*first, *rest])
