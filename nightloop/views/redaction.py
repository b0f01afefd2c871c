"""Takes secrets and this machine's paths out of text that leaves it."""

import os
import re
from collections.abc import Set
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from nightloop.errors import typed_path
from nightloop.state.seen_secrets import Fingerprint
from nightloop.system.secret_words import SECRET_WORD, SHORTEST_IN_REPORTS
from nightloop.system.text import plain, spelled_out
lazy from nightloop.system.secrets import SHORTEST, scanning
lazy from nightloop.system.secrets.patterns import FORMS

HIDDEN = "[hidden]"
_SECRET_NAME = f"(?i:{SECRET_WORD})"
# `token=self.token` is code. A value is taken for a secret when it is quoted, holds a digit or sets a variable.
_CODE = r"[\w.]{1,99}[(\[] | [A-Za-z_]{1,30}(?:\.[A-Za-z_]{1,30}){1,9}(?![\w+/=@!#%^&*~-])"  # A call or an attribute.
_ASSIGNED = re.compile(
    rf"""(
        {_SECRET_NAME} (?: ["']? \s? [=:] \s? ["'] | (?: (?:=|:[ ]) (?=[\w-]{{0,99}}\d) | (?<=[A-Z])= ) (?!{_CODE}) )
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

_seen_by_runs: frozenset[Fingerprint] = frozenset()


def also_hide(fingerprints: Set[Fingerprint]) -> None:
    """From now on, and in the text of every project."""
    global _seen_by_runs
    if not fingerprints <= _seen_by_runs:
        _seen_by_runs |= fingerprints
        shareable.cache_clear()


def without_secrets(text: str) -> str:
    """For prose and for output, where whatever looks like a secret is taken for one."""
    text = plain(text)
    for value in sorted([*_seen_in(text), *_own_secrets()], key=len, reverse=True):  # One may hold another.
        text = text.replace(value, HIDDEN)
    text = _LOGIN.sub(rf"\1{HIDDEN}", _KEY_BLOCK.sub(HIDDEN, text))
    if _HINT.search(text.lower()):
        text = _ASSIGNED.sub(rf"\1{HIDDEN}", text)
    return _known_forms().sub(HIDDEN, text) if _LONG_WORD.search(text) else text  # which spares a slow import


def diff_without_secrets(patch: str) -> str:
    """It guesses nothing, so that code reads as it does in git. A short word, such as `postgres`, counts as code."""
    for value in sorted(_seen_in(patch), key=len, reverse=True):
        if len(value) >= SHORTEST or not value.isalpha():
            patch = patch.replace(value, HIDDEN)
    return spelled_out(scanning.hide(patch) if _LONG_WORD.search(patch) else patch)


def without_home(text: str) -> str:
    """The home folder becomes `~`, which names nobody and still works in a shell."""
    for home, pattern in _homes().items():
        if home in text:
            text = pattern.sub("~", text)
    return text


@lru_cache(maxsize=1000)  # JSON repeats its keys
def shareable(text: str, root: Path) -> str:
    """Paths in the project become relative. Of any other, only the last name is left."""
    text = without_secrets(text).replace(f" --project {typed_path(root)} ", " ").replace(f"{root}/", "")
    text = re.sub(rf"{re.escape(str(root))}(?![\w-])", ".", text)
    return _ABSOLUTE.sub(_shortened, without_home(text))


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
def _homes() -> dict[str, re.Pattern[str]]:
    """As it is spelled and as links resolve it, the longer first. `/root` is also a tag, a route or a path's end."""
    home = os.path.expanduser("~")
    found = {}
    for path in sorted({home, os.path.realpath(home)} - {"/", "~"}, key=len, reverse=True):
        form = r"{}(?![\w-])" if path.count("/") > 1 else r"(?<![\w.*)\]}}]){}(?=/)"
        found[path] = re.compile(form.format(re.escape(path)))
    return found


def _seen_in(text: str) -> list[str]:
    return [value for fingerprint in _seen_by_runs if (value := fingerprint.value_in(text))]


@cache
def _own_secrets() -> list[str]:
    named = (value for name, value in os.environ.items() if re.search(f"{_SECRET_NAME}(?!S)", name))
    return [value for value in named if len(value) >= SHORTEST_IN_REPORTS]


@cache
def _known_forms() -> re.Pattern[str]:
    return re.compile(f"(?:{'|'.join(FORMS.values())})[\\w+/=-]*")
