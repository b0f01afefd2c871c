"""Matches paths against a task's Files: exact paths, folders and globs, all relative to the project's top folder."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

_WILD = re.compile(r"[*?\[{]")
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_MAX_EXPANSIONS = 256


def covers(files: Sequence[str], path: str) -> bool:
    parts = path.split("/")
    return any(_matches(pattern, parts) for entry in files for pattern in _patterns(entry))


def overlap(a: Sequence[str], b: Sequence[str]) -> bool:
    """Whether some path could be covered by both lists. It may say True when there is none, but never the reverse."""
    for prefix_a in map(_fixed_prefix, a):
        for prefix_b in map(_fixed_prefix, b):
            if prefix_a.startswith(prefix_b) or prefix_b.startswith(prefix_a):
                return True
    return False


@lru_cache(maxsize=65536)
def _fixed_prefix(entry: str) -> str:
    """Returns the part of an entry before its first wildcard: "src/" for "src/*.py", and "src/a.py/" for "src/a.py".

    Every path that the entry covers starts with this, once a slash is added to the path. It is in lower case, because
    some file systems ignore case.
    """
    entry = "".join(f"{part}/" for part in _parts(entry.lower()))
    return _WILD.split(entry, 1)[0]


def _parts(entry: str) -> list[str]:
    return [part for part in entry.split("/") if part not in ("", ".")]


@lru_cache(maxsize=4096)
def _patterns(entry: str) -> list[list[str]]:
    """Expands braces such as `{a,b}`, and splits each result into segments. The entry itself is kept as one result."""
    variants = [entry]
    for variant in variants:  # The list grows during the loop, so that further braces are expanded too.
        if len(variants) < _MAX_EXPANSIONS and (braces := _BRACES.search(variant)):
            before, after = variant[: braces.start()], variant[braces.end() :]
            variants += [before + choice + after for choice in braces[1].split(",")]
    patterns = []
    for variant in variants:
        if parts := _parts(variant):
            patterns.append([*parts, "**"] if variant.endswith("/") else parts)
    return patterns


def _matches(pattern: list[str], parts: list[str]) -> bool:
    """Whether the pattern matches the path, or a folder that holds it. Only `**` spans folders."""
    reached = {0}  # how many parts of the path the segments so far can have matched
    for segment in pattern:
        if segment == "**":
            reached = set(range(min(reached), len(parts) + 1))
        else:
            reached = {count + 1 for count in reached if count < len(parts) and _segment_matches(segment, parts[count])}
        if not reached:
            return False
    # A pattern that ends in a wildcard, such as `src/*` or `*.py`, does not cover the contents of a matching folder.
    return len(parts) in reached or "*" not in pattern[-1]


def _segment_matches(segment: str, part: str) -> bool:
    # Brackets are literal, as in the route file `[id].tsx`, unless the segment also has a `*` or a `?`.
    return segment == part or (("*" in segment or "?" in segment) and fnmatchcase(part, segment))
