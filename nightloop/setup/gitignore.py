"""Adds to `.gitignore` what it lacks."""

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
    """Secrets, editor files and what the project's languages generate. Returns the patterns that were missing."""
    names = "\n".join(path for path in (*tracked, *untracked) if not re.search("node_modules/|site-packages/", path))
    generated = [it for sign, found in _LANGUAGES.items() if re.search(sign, names, re.M) for it in found]
    return _add(root, [*_SECRETS, *_harmless([*_EDITORS, *generated], tracked)])


def add_proposed(root: Path, proposed: Iterable[str], needed: Collection[str]) -> list[str]:
    """An agent's patterns, less any that would bring a file back or hide one in `needed`."""
    return _add(root, _harmless(filter(_PLAIN_PATTERN.fullmatch, proposed), needed))


def _harmless(wanted: Iterable[str], needed: Collection[str]) -> list[str]:
    specs = {pattern: GitIgnoreSpec.from_lines([pattern]) for pattern in wanted}
    return [pattern for pattern, spec in specs.items() if not any(map(spec.match_file, needed))]


def _add(root: Path, wanted: list[str]) -> list[str]:
    path = root / NAME
    text = files.read_text(path) if path.exists() else ""
    spec, lines = patterns.read(path), {line.strip().removeprefix("!") for line in text.splitlines()}
    missing = [it for it in wanted if it not in lines and not (spec and spec.match_file(_example(it)))]
    if ".env.*" in missing:
        at = missing.index(".env.*") + 1
        missing[at:at] = [it for it in _TEMPLATES if not (spec and spec.match_file(it[1:]))]
    if missing:
        newline = newline_of(text)
        added = "".join(pattern + newline for pattern in missing)
        path.touch()  # or it would be private to the user
        if set(re.findall(r"^!\S+", text, re.M)) - set(
            _TEMPLATES
        ):  # the last match wins, and the owner's exceptions must
            files.write_atomic(path, BOM * text.startswith(BOM) + added + text.removeprefix(BOM))
        else:
            files.write_atomic(path, ended(text, newline) + added)
    return missing


def _example(pattern: str) -> str:
    return pattern.lstrip("/").replace("**", "a").replace("*", "a") + "a" * pattern.endswith("/")
