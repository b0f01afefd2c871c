"""Finds the secrets of known forms in text of any length, and hides them in a diff."""

import re
from collections.abc import Iterable, Iterator

from nightloop.system.secrets import HIDDEN
from nightloop.system.secrets.patterns import FORMS, PRIVATE_KEY

# A form says only how a token starts.
_TOKENS = {kind: re.compile(rf"(?:{form})[\w-]{{0,300}}") for kind, form in FORMS.items() if kind != PRIVATE_KEY}
_KEY_START = re.compile(FORMS[PRIVATE_KEY], re.MULTILINE)
_LONGEST = 10_000
_KEY = re.compile(
    rf"-----BEGIN [A-Z0-9 ]{{0,30}}PRIVATE KEY(?:(?!-----(?:BEGIN|END)).){{0,{_LONGEST}}}(?:-----END)?", re.DOTALL
)
# Only base64 counts as part of a key, so that code which is put between a key's first and last line stays in sight.
_KEY_LINE = re.compile(r"(?<!\\)[A-Za-z0-9/](?:[A-Za-z0-9+/]{19,}=*|[A-Za-z0-9+/]*=*(?=(?:\\[rn]|\W){1,12}-----END))")
# A key's first and last line around a placeholder, such as "..." or "{body}", with too little else to be a key.
_TEMPLATE = re.compile(r"-----BEGIN [A-Z0-9 ]*-----(?!.*[\w+/]{20})(?=.*(?:\.\.\.|[…<{$%])).{1,100}-----END", re.DOTALL)
_LOOK_BEHIND = 100


def windows(chunks: Iterable[str]) -> Iterator[tuple[str, range]]:
    """Overlapping pieces of a text. A secret that starts in a piece's range is whole in that piece."""
    text, start = "", 0
    for chunk in chunks:
        if len(text) > 2 * _LONGEST:
            yield text, range(start, len(text) - _LONGEST)
            text, start = text[-_LONGEST - _LOOK_BEHIND :], _LOOK_BEHIND
        text += chunk
    yield text, range(start, len(text))


def found_in(text: str, starts: range) -> dict[str, str]:
    """The kind of each secret that starts in the range, by its value."""
    found = {
        match[0]: kind for kind, form in _TOKENS.items() for match in form.finditer(text) if match.start() in starts
    }
    for start in _KEY_START.finditer(text):
        if start.start() in starts and (key := _KEY.match(text, start.start())) and not _TEMPLATE.fullmatch(key[0]):
            found["\n".join(_KEY_LINE.findall(key[0]))] = PRIVATE_KEY
    return found


def hide(text: str) -> str:
    for form in _TOKENS.values():
        text = form.sub(HIDDEN, text)
    return _KEY.sub(lambda key: _KEY_LINE.sub(HIDDEN, key[0]), text)
