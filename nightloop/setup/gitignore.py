"""Adds missing patterns to a project's `.gitignore`."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from pathspec import GitIgnoreSpec

from nightloop.backlog.syntax import BOM, ended, newline_of
from nightloop.system import files
from nightloop.system.workspace import patterns

NAME = ".gitignore"

_SECRETS = (".env", ".env.*", "*.pem", "*.key", "*.p12", "id_rsa", "id_ed25519")
_TEMPLATES = ("!.env.example", "!.env.sample", "!.env.template")
_EDITORS = (".DS_Store", ".idea/", ".vscode/", "*.swp", "*~")
_PLAIN_PATTERN = re.compile(r"(?:[\w.*/@+~-]|\[\w+\])+")
_LANGUAGES = {
    r"\.py$|pyproject\.toml$": ("__pycache__/", ".venv/", "venv/", "*.egg-info/", ".pytest_cache/", ".coverage"),
    r"\.[cm]?[jt]sx?$|package\.json$": ("node_modules/", "/dist/", "/coverage/"),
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


def add_usual(root: Path, tracked: Collection[str], untracked: Collection[str]) -> list[str]:
    """Ignores secrets, editor files and what the project's languages generate. Returns the patterns that were added."""
    names = "\n".join(path for path in (*tracked, *untracked) if not re.search("node_modules/|site-packages/", path))
    generated: list[str] = []
    for sign, language_patterns in _LANGUAGES.items():
        if re.search(sign, names, re.M):
            generated += language_patterns
    return _add(root, [*_SECRETS, *_harmless([*_EDITORS, *generated], tracked)])


def add_proposed(root: Path, proposed: Iterable[str], needed: Collection[str]) -> list[str]:
    """Adds the patterns that an agent proposed, except any that would un-ignore a file or hide one in `needed`."""
    return _add(root, _harmless(filter(_PLAIN_PATTERN.fullmatch, proposed), needed))


def _harmless(wanted: Iterable[str], needed: Collection[str]) -> list[str]:
    """Returns the patterns that match none of the `needed` paths."""
    specs = {pattern: GitIgnoreSpec.from_lines([pattern]) for pattern in wanted}
    return [pattern for pattern, spec in specs.items() if not any(map(spec.match_file, needed))]


def _add(root: Path, wanted: list[str]) -> list[str]:
    """Adds the patterns that the file neither mentions nor already covers, and returns them."""
    path = root / NAME
    text = files.read_text(path) if path.exists() else ""
    spec = patterns.read(path)
    mentioned = {line.strip().removeprefix("!") for line in text.splitlines()}

    def is_ignored(name: str) -> bool:
        return spec is not None and spec.match_file(name)

    missing = [pattern for pattern in wanted if pattern not in mentioned and not is_ignored(_example(pattern))]
    if ".env.*" in missing:
        after = missing.index(".env.*") + 1
        missing[after:after] = [exception for exception in _TEMPLATES if not is_ignored(exception.removeprefix("!"))]
    if missing:
        newline = newline_of(text)
        added = "".join(pattern + newline for pattern in missing)
        path.touch()  # Otherwise `write_atomic` would create a file that only the user can read.
        users_exceptions = set(re.findall(r"^!\S+", text, re.M)) - set(_TEMPLATES)
        if users_exceptions:
            # The last matching pattern wins, so the new ones go first and the user's exceptions still apply.
            bom = BOM if text.startswith(BOM) else ""
            files.write_atomic(path, bom + added + text.removeprefix(BOM))
        else:
            files.write_atomic(path, ended(text, newline) + added)
    return missing


def _example(pattern: str) -> str:
    """Returns a path that the pattern matches, such as "a.pem" for "*.pem", or "dist/a" for "/dist/"."""
    path = pattern.lstrip("/").replace("**", "a").replace("*", "a")
    return path + "a" if pattern.endswith("/") else path
