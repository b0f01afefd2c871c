"""What a task's Files allow: exact paths, folders and globs, all counted from the project's top folder."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

_WILD = re.compile(r"[*?\[{]")
_CHOICE = re.compile(r"\{([^{}]*,[^{}]*)\}")
_MAX_CHOICES = 256


def covers(files: Sequence[str], path: str) -> bool:
    parts = path.split("/")
    return any(_matches(pattern, parts) for entry in files for pattern in _patterns(entry))


def overlap(a: Sequence[str], b: Sequence[str]) -> bool:
    """Could some path be covered by both? May err towards True."""
    for ours in map(_stem, a):
        for theirs in map(_stem, b):
            if ours.startswith(theirs) or theirs.startswith(ours):
                return True
    return False


@lru_cache(maxsize=65536)
def _stem(entry: str) -> str:
    """What every covered path, with a slash added, starts with. In lower case, as some file systems ignore it."""
    entry = "".join(f"{part}/" for part in _parts(entry.lower()))
    return _WILD.split(entry, 1)[0]


def _parts(entry: str) -> list[str]:
    return [part for part in entry.split("/") if part not in ("", ".")]


@lru_cache(maxsize=4096)
def _patterns(entry: str) -> list[list[str]]:
    entries = [entry]
    for known in entries:
        if len(entries) < _MAX_CHOICES and (choice := _CHOICE.search(known)):
            entries += [known[: choice.start()] + word + known[choice.end() :] for word in choice[1].split(",")]
    return [parts + ["**"] * known.endswith("/") for known in entries if (parts := _parts(known))]


def _matches(pattern: list[str], parts: list[str]) -> bool:
    """Does the pattern name the path, or a folder that holds it? Only `**` spans folders."""
    reached = {0}
    for step in pattern:
        if step == "**":
            reached = set(range(min(reached), len(parts) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(parts) and _names(step, parts[at])}
        if not reached:
            return False
    # `src/*` and `*.py` mean files, not all that lies in folders of such a name.
    return len(parts) in reached or "*" not in pattern[-1]


def _names(step: str, part: str) -> bool:
    # Brackets are a route such as `[id].tsx`, unless a wildcard stands beside them.
    return step == part or (("*" in step or "?" in step) and fnmatchcase(part, step))
