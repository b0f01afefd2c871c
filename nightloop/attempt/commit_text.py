"""Keeps the words of a title or a summary from acting as commands to git, the runner or a forge."""

import re
import textwrap

_CLOSING = re.compile(
    r"\b(?P<verb>(clos|fix|resolv|implement)(e|es|ed|s|ing)?\b:?)\s*(issues?\s+)?"
    r"((?P<repository>[\w./-]*)#|GH-|https?://(?P<site>\S+?)/(-/)?(issues|pull)/)(?P<number>\d+)",
    re.I,
)
_SKIPS_CI = re.compile(r"\[((skip|no)[ _-]\w+|\w+[ _-]skip)\]", re.I)
# At the start of a line, these are a trailer, a revert, a comment, the end of the message or an order to rebase.
_OPENS_A_SUBJECT = re.compile(r"^((Loop-\w+|[\w-]+-by)(?=\s*:)|This reverts commit|(fixup|squash|amend)!)", re.I)
_OPENS_A_LINE = re.compile(r"^(\w+(-\w+)+(?=\s*:)|BREAKING CHANGE(?=:)|This reverts commit|#\S*|---\S*)", re.M)


def subject(text: str) -> str:
    return _OPENS_A_SUBJECT.sub(r'"\1"', _in_a_line(text))


def paragraph(text: str) -> str:
    wrapped = textwrap.fill(_in_a_line(text), 72, break_on_hyphens=False, break_long_words=False)
    return _OPENS_A_LINE.sub(r'"\1"', wrapped)


def _in_a_line(text: str) -> str:
    """An issue is still named, in words that close nothing."""

    def in_words(match: re.Match[str]) -> str:
        elsewhere = match["repository"] or match["site"]
        return f"{match['verb']} issue {match['number']}" + (f" of {elsewhere}" if elsewhere else "")

    return _SKIPS_CI.sub(r"(\1)", _CLOSING.sub(in_words, text))
