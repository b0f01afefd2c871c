"""Takes secrets and this machine's paths out of text that leaves it."""

import os
import re
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from nightloop.errors import typed_path
from nightloop.system.secret_words import SECRET_WORD
from nightloop.system.text import plain
lazy from nightloop.system.secrets.patterns import FORMS

HIDDEN = "[hidden]"
_SECRET_NAME = f"(?i:{SECRET_WORD})"
# `token=self.token` is code. A value is taken for a secret when it is quoted, holds a digit or sets a variable.
_ASSIGNED = re.compile(
    rf"""(
        {_SECRET_NAME} (?: ["']? \s? [=:] \s? ["'] | (?:=|:[ ]) (?=[\w-]{{0,99}}\d) | (?<=[A-Z])= )
        | --{_SECRET_NAME}[ ] (?=[\w-]{{0,99}}\d)
        | Bearer[ ] | Authorization:[ ]Basic[ ]
    ) [\w+/=.@!#%^&*~-]{{8,}}""",
    re.VERBOSE,
)
_HINT = re.compile(f"{SECRET_WORD}|bearer|basic")  # far quicker to rule out than that pattern
_LOGIN = re.compile(r"(://[^\s/:@]{0,100}:)[^\s/@]{1,200}(?=@)")
_LONG_WORD = re.compile(r"(?<![\w-])[\w-]{20}")
# Only as far as base64 follows: code that merely names the header must not hide the rest of a diff.
_KEY_BLOCK = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?:.{0,150}?[A-Za-z0-9+/]{32,})+(?:.{0,150}?-----END [A-Z0-9 ]*-----)?",
    re.DOTALL,
)
_ABSOLUTE = re.compile(r"(?:file://|(?<![\w./~*}\])<-])(?!(?<=:)//))(?:/[^\s/'\"`:,;()]+){2,}")
_HARMLESS = re.compile(r"[0-9a-f]{40}|[\w.]{0,7}|[\dTZ:.-]+|\d{8}-\d{6}-\w{4}")  # commits, states, times and ids


def without_secrets(text: str) -> str:
    text = _LOGIN.sub(rf"\1{HIDDEN}", _KEY_BLOCK.sub(HIDDEN, plain(text)))
    if _HINT.search(text.lower()):
        text = _ASSIGNED.sub(rf"\1{HIDDEN}", text)
    for value in _own_secrets():
        text = text.replace(value, HIDDEN)
    return _known_forms().sub(HIDDEN, text) if _LONG_WORD.search(text) else text  # which spares a slow import


@lru_cache(maxsize=1000)  # JSON repeats its keys
def shareable(text: str, root: Path) -> str:
    """Paths in the project become relative. Of any other, only the last name is left."""
    text = without_secrets(text).replace(f" --project {typed_path(root)} ", " ").replace(f"{root}/", "")
    text = re.sub(rf"{re.escape(str(root))}(?![\w-])", ".", text)
    if len(home := os.path.expanduser("~")) > 1:
        text = re.sub(rf"(?<![\w.]){re.escape(home)}\b", "~", text)
    return _ABSOLUTE.sub(_shortened, text)


def cleaned(data: Any, root: Path) -> Any:
    """`shareable` on every string in JSON data."""
    if isinstance(data, dict):
        return {cleaned(key, root): cleaned(value, root) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [cleaned(value, root) for value in data]
    return shareable(data, root) if isinstance(data, str) and not _HARMLESS.fullmatch(data) else data


def _shortened(path: re.Match[str]) -> str:
    """Only where it starts at a folder of this machine: /api/users is a route, and part of what a task says."""
    _, top, *rest = path[0].removeprefix("file://").split("/")
    return f"…/{rest[-1]}" if top in ("home", "Users") or os.path.isdir(f"/{top}") else path[0]


@cache
def _own_secrets() -> list[str]:
    return [value for name, value in os.environ.items() if len(value) >= 8 and re.search(f"{_SECRET_NAME}(?!S)", name)]


@cache
def _known_forms() -> re.Pattern[str]:
    return re.compile(f"(?:{'|'.join(FORMS.values())})[\\w+/=-]*")
