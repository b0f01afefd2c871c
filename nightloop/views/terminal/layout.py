"""Colours text, and fits it to the terminal's width."""

import os
import textwrap
from contextlib import suppress
from typing import Any
lazy import unicodedata

import click

from nightloop.system.text import one_line

UNBOUNDED = 100_000


def paint(text: str, **style: Any) -> str:
    return text if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" else click.style(text, **style)


def cells(text: str) -> int:
    """How wide it is on the screen. An accent takes no cell of its own, and a Chinese character takes two."""
    if text.isascii():
        return len(text)
    spacing = [character for character in text if not unicodedata.combining(character)]
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in spacing)


def fit(text: str, width: int) -> str:
    """One line of plain text, at most `width` cells wide."""
    width = max(width, 2)
    line = one_line(text, width)
    while (over := cells(line) - width) > 0:
        line = line[: -1 - max(over // 2, 1)] + "…"
    return line


def pad(text: str, width: int) -> str:
    line = fit(text, width)
    return line + " " * (width - cells(line))


def wrap(text: str, width: int, indent: str = "", most_lines: int = UNBOUNDED) -> list[str]:
    text, room = one_line(text, 5000), max(width - len(indent), 10)
    # textwrap counts characters, so it is given less room for text that has wide ones.
    lines = [text] if cells(text) <= room else textwrap.wrap(text, room * len(text) // cells(text))
    if len(lines) > most_lines:
        lines[most_lines - 1 :] = [" ".join(lines[most_lines - 1 :])]
    return [indent + fit(line, room) for line in lines if line]


def screen_size() -> tuple[int, int]:
    """The width, and the lines that fit above the prompt. A pipe has no bounds."""
    columns = lines = UNBOUNDED
    with suppress(OSError):  # Not shutil's function, since importing that takes a tenth of the time that `status` has.
        columns, lines = (size or UNBOUNDED for size in os.get_terminal_size(1))
    return _from_environment("COLUMNS") or columns, (_from_environment("LINES") or lines) - 1


def _from_environment(name: str) -> int:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else 0
