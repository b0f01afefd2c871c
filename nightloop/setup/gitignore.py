"""Adds missing patterns to a project's `.gitignore`."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from pathspec import GitIgnoreSpec

from nightloop.backlog.syntax import BOM, ended, newline_of
from nightloop.gates import secrets
from nightloop.system import files
from nightloop.system.generated import VENDORED_FOLDER
from nightloop.system.workspace import patterns

NAME = ".gitignore"

_PLAIN_PATTERN = re.compile(r"(?:[\w.*/@+~-]|\[\w+\])+")
_SAMPLES = re.compile(r"(^|/)(testdata|_*fixtures?_*)/")
# By the sign of a language in a path. A pattern that starts with a slash is for the folder that holds the sign.
_LANGUAGES = {
    r"\.py$": ("__pycache__/",),
    r"(^|/)(pyproject\.toml|setup\.py|Pipfile|requirements[^/]*\.txt|pyvenv\.cfg)$|\.egg-info/|\.pytest_cache/": (
        "__pycache__/",
        ".venv/",
        "venv/",
        "*.egg-info/",
        ".pytest_cache/",
        ".coverage",
    ),
    r"(^|/)package\.json$|node_modules/": ("node_modules/", "/dist/", "/coverage/"),
    r"\.nycrc|\.nyc_output/": (".nyc_output/",),
    r"Cargo\.toml$|pom\.xml$": ("/target/",),
    r"build\.gradle(\.kts)?$": (".gradle/", "/build/"),
    r"\.(c|cc|cpp)$": ("*.o",),
    r"\.[cf]sproj$": ("obj/", "**/bin/Debug/", "**/bin/Release/"),
    r"Gemfile$": (".bundle/", "/vendor/bundle/"),
    r"composer\.json$": ("/vendor/",),
    r"mix\.exs$": ("/_build/", "/deps/"),
    r"Package\.swift$": (".build/",),
    r"pubspec\.yaml$": (".dart_tool/",),
    r"\.tf$": (".terraform/", "*.tfstate", "*.tfstate.*"),
}


def usual(root: Path, tracked: Collection[str], untracked: Collection[str]) -> list[str]:
    """The patterns that it lacks for what its own languages generate, and for its untracked secret files."""
    # What is inside a vendored folder, or a sample for tests, says nothing about the project's languages.
    own = (path[: it.end()] if (it := VENDORED_FOLDER.search(path)) else path for path in (*tracked, *untracked))
    names = {path for path in own if not _SAMPLES.search(path)}
    wanted = [
        pattern.replace("/", f"/{folder}", 1) if pattern.startswith("/") else pattern
        for sign, needed in _LANGUAGES.items()
        for folder in _outermost_folders(filter(re.compile(sign).search, names))
        for pattern in needed
    ]
    wanted = list(filter(_PLAIN_PATTERN.fullmatch, wanted))
    # A secret file's values are hidden in output, and refused in changes, only if the file is ignored.
    secret = (path for path in untracked if secrets.is_secret_file(path) and not VENDORED_FOLDER.search(path))
    wanted += map(patterns.exactly, filter(patterns.usable, secret))
    return _missing(root / NAME, _harmless(wanted, tracked))


def add_proposed(root: Path, proposed: Iterable[str], needed: Collection[str]) -> list[str]:
    """Adds the patterns that an agent proposed, except any that would un-ignore a file or hide one in `needed`."""
    return add(root / NAME, _harmless(filter(_PLAIN_PATTERN.fullmatch, proposed), needed))


def from_the_top(pattern: str, prefix: str) -> str:
    """A pattern of the project in the folder `prefix`, as the repository's top would write it."""
    if not prefix:
        return pattern
    return patterns.exactly(prefix) + (pattern[1:] if pattern.startswith("/") else f"**/{pattern}")


def _outermost_folders(paths: Iterable[str]) -> list[str]:
    """Each ends in a slash, but the top, which is empty."""
    folders = {path[: path.rstrip("/").rfind("/") + 1] for path in paths}
    outermost: list[str] = []
    for folder in sorted(folders):
        if not (outermost and folder.startswith(outermost[-1])):
            outermost.append(folder)
    return outermost


def _harmless(wanted: Iterable[str], needed: Collection[str]) -> list[str]:
    """Returns the patterns that match none of the `needed` paths."""
    specs = {pattern: GitIgnoreSpec.from_lines([pattern]) for pattern in wanted}
    return [pattern for pattern, spec in specs.items() if not any(map(spec.match_file, needed))]


def _missing(path: Path, wanted: list[str]) -> list[str]:
    """The patterns that the file neither mentions nor already covers."""
    text = files.read_text(path) if path.exists() else ""
    spec = patterns.read(path)
    mentioned = {line.strip().removeprefix("!") for line in text.splitlines()}

    def is_ignored(name: str) -> bool:
        return spec is not None and spec.match_file(name)

    return [pattern for pattern in wanted if pattern not in mentioned and not is_ignored(_example(pattern))]


def add(path: Path, wanted: list[str]) -> list[str]:
    """Adds the patterns that the file lacks, and returns them."""
    if missing := _missing(path, wanted):
        text = files.read_text(path) if path.exists() else ""
        newline = newline_of(text)
        added = "".join(pattern + newline for pattern in missing)
        path.parent.mkdir(exist_ok=True)
        path.touch()  # Otherwise `write_atomic` would create a file that only the user can read.
        if re.search(r"^!\S", text, re.M):
            # The last matching pattern wins, so the new ones go first and the user's exceptions still apply.
            bom = BOM if text.startswith(BOM) else ""
            files.write_atomic(path, bom + added + text.removeprefix(BOM))
        else:
            files.write_atomic(path, ended(text, newline) + added)
    return missing


def _example(pattern: str) -> str:
    """Returns a path that the pattern matches, such as "a.o" for "*.o", or "dist/a" for "/dist/"."""
    path = pattern.lstrip("/").replace("**", "a").replace("*", "a")
    return path + "a" if pattern.endswith("/") else path
