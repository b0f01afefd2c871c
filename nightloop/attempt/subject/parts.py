"""Takes a commit's subject, or a task's title, apart into its prefixes and its words."""

import re
from typing import Literal, NamedTuple

Slot = Literal["emoji", "ticket", "label"]  # A label is a kind of change, such as `fix`, or an area of the project.

TICKET = re.compile(r"(?P<key>[A-Z][A-Z0-9]+-|gh-|#)\d+")
_EMOJI = r":[a-z0-9_+-]+:|[\u2190-\u2bff\U0001f000-\U0001faff]\ufe0f?"
_NAME = r"[\w./*@+-]+"
_PREFIXES: list[tuple[Slot, str]] = [
    ("emoji", rf"(?P<before>)(?P<value>{_EMOJI})(?P<after> ?)"),
    ("ticket", rf"(?P<before>[\[(]?)(?P<value>{TICKET.pattern})(?P<after>[\])]?(:| -)? |\](?=\[))"),
    ("label", rf"(?P<before>)(?P<value>{_NAME}(, ?{_NAME})*)(\((?P<scope>[^()]+)\))?(?P<breaking>!)?(?P<after>: )"),
    ("label", r"(?P<before>\[)(?P<value>[^\[\]]+)(?P<after>\]:? |\](?=\[))"),
]


class Prefix(NamedTuple):
    value: str
    marks: tuple[str, str]  # What stands before and after it, such as brackets or a colon.
    scope: str = ""
    is_breaking: bool = False


class SubjectParts(NamedTuple):
    prefixes: dict[Slot, Prefix]  # In their order.
    words: str

    def value(self, slot: Slot) -> str:
        return self.prefixes[slot].value if slot in self.prefixes else ""

    @property
    def scope(self) -> str:
        return self.prefixes["label"].scope if "label" in self.prefixes else ""


def split(subject: str, slots: tuple[Slot, ...] = ("emoji", "ticket", "label")) -> SubjectParts:
    """Prefixes other than `slots` count as words."""
    for slot, pattern in _PREFIXES:
        if slot in slots and (match := re.match(pattern, subject)) and subject[match.end() :].strip():
            found = match.groupdict("")
            marks = found["before"], found["after"]
            prefix = Prefix(found["value"], marks, found.get("scope", ""), bool(found.get("breaking")))
            rest = split(subject[match.end() :].lstrip(), tuple(other for other in slots if other != slot))
            return SubjectParts({slot: prefix, **rest.prefixes}, rest.words)
    return SubjectParts({}, subject)
