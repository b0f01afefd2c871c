"""Asks an installed CLI about itself, and reads its configuration."""

import json
import os
import re
import shutil
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from nightloop.errors import UserError
from nightloop.system import process

# Gemini allows comments in its JSON settings. Strings are matched too, so that a // inside one is kept.
_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.S)


def require(program: str, package: str) -> None:
    if not shutil.which(program):
        raise UserError(f"`{program}` is not on your PATH. Install it with `npm install -g {package}`.")


def require_version(program: str, package: str, oldest: str, printed: str) -> None:
    """`printed` is the output of `--version`. A build with no release number, such as one from source, passes."""
    found = re.search(r"\b\d{1,9}\.\d{1,9}\.\d{1,9}", printed)
    if found and (0, 0, 0) < _numbers(found[0]) < _numbers(oldest):
        raise UserError(
            f"{program} {found[0]} is too old: Nightloop needs {oldest} or newer. "
            f"Upgrade it with `npm install -g {package}@latest`."
        )


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def query(
    argv: Sequence[str],
    stdin: str = "",
    until: Callable[[str], bool] | None = None,
    env: Mapping[str, str] | None = None,
) -> process.Result:
    """Runs a CLI command that starts no agent. It runs in `/`, so that no project's settings apply.

    If `until` is given, stdin stays open until it returns True for a line of the output.
    """
    return process.run(
        argv,
        cwd=Path("/"),
        env={**os.environ, **(env or {})},
        stdin=stdin,
        timeout=30,
        on_line=until,
        hold_stdin=bool(until),
    )


def parse_json(text: str) -> Any:
    """Returns None if the text is not JSON."""
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return None


def json_lines(text: str) -> Iterator[dict[str, Any]]:
    """The lines of `text` that are JSON objects."""
    for line in text.split("\n"):
        if line.startswith("{") and (value := parse_json(line)):
            yield value


def config(path: Path) -> dict[str, Any]:
    """Reads a TOML or JSON file. A missing or broken one counts as empty, since the CLI itself reports that better."""
    try:
        text = path.read_text("utf-8-sig")
        value = tomllib.loads(text) if path.suffix == ".toml" else json.loads(_COMMENT.sub(r"\1", text))
    except OSError, ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def dig(value: Any, *keys: str) -> Any:
    """Follows the keys through nested dicts. Returns None if any of them is missing."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def unique_names(*names: str | None) -> list[str]:
    return [name for name in dict.fromkeys(names) if name]


def ensure_folder(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def newest_first(paths: Iterable[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: path.stat().st_mtime, reverse=True)


def first_line(path: Path) -> Any:
    with path.open(errors="replace") as file:
        return parse_json(file.readline())
