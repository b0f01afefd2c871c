"""Reads one value of the board as people type it, such as `Yes`, `30 min`, `1_500 ms` or `*.py, lib/`.

A reader returns None for text that is not of its kind. No type in the schema allows None, so validation reports it.
"""

import math
import posixpath
import re
from itertools import pairwise

from nightloop.modes.experiments.board.schema import Schema
from nightloop.modes.experiments.board.yaml_values import Entry

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"

# A single comma does not count as grouping, because 1,500 means 1.5 in many countries.
_GROUPED_DIGITS = re.compile(r"[-+]?[1-9]\d{0,2}(?:(?:_\d{3})+|(?:,\d{3}){2,})(?:\.\d+)?")
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)?")
_SECONDS_BY_INITIAL = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_BETWEEN_PATHS = re.compile(r",(?![^{]*\})|(?<=[/*]) +")  # a comma outside braces, or a space after a folder or glob


def read(entry: Entry, schema: Schema, unit: str) -> object:
    """Reads the entry as the kind of value that its schema asks for. A number may be followed by `unit`."""
    if "enum" in schema:
        return _choice(entry.text(), schema)
    match kind := schema.get("x-read-as", schema["type"]):
        case "string":
            return entry.text()
        case "boolean":
            return _BOOLEANS.get(fold(entry.text()))
        case "integer":
            return _whole_number(entry.text())
        case "number":
            return _number(entry.text(), unit)
        case "amount":
            return _amount(entry.text(), unit)
        case "duration":
            return _seconds(entry.text(), default_unit=None)
        case "duration or seconds":
            return _seconds(entry.text(), default_unit="s")
        case "command":
            return _command(entry)
        case "paths":
            return _paths(entry)
        case "named texts":
            return _named_texts(entry)
    raise ValueError(f"The board's schema asks for an unknown kind of value: {kind}")


def fold(word: str) -> str:
    """Removes what makes no difference in a key or a choice: case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]", "", word.lower())


def _choice(text: str, schema: Schema) -> str | None:
    word = fold(text).removesuffix(fold(schema.get("x-choice-suffix", "")))
    for choice in schema["enum"]:
        synonyms = schema.get("x-choice-synonyms", {}).get(choice, [])
        if word in map(fold, [choice, *synonyms]):
            return str(choice)
    return None


def _whole_number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"\d{1,9}", text) else None


def _number(text: str, unit: str) -> float | None:
    text = text.replace("\N{MINUS SIGN}", "-").removesuffix(unit).strip()
    if _GROUPED_DIGITS.fullmatch(text):
        text = re.sub("[,_]", "", text)
    if re.fullmatch(NUMBER, text) and math.isfinite(float(text)):
        return float(text)
    return None


def _amount(text: str, unit: str) -> dict[str, float | bool] | None:
    percent = text.endswith("%")
    value = _number(text, "%" if percent else unit)
    return None if value is None else {"value": value, "percent": percent}


def _seconds(text: str, default_unit: str | None) -> float | None:
    match = _DURATION.fullmatch(text.lower())
    if match and (unit := match[2] or default_unit):
        return float(match[1]) * _SECONDS_BY_INITIAL[unit[0]]
    return None


def _command(entry: Entry) -> str:
    text = entry.text()
    if "\n" in text:
        # Every line must succeed. Without `set -e`, the shell would report only on the last one.
        return f"set -e\n{text}"
    for line, next_line in pairwise(entry.lines()):
        continues = line.endswith(("&&", "|", ";")) or next_line.startswith(("-", "&&", "|"))
        if not continues:
            entry.fail("has lines that YAML joins into one command. Put it on one line, or put | after the colon.")
    return text


def _paths(entry: Entry) -> list[str]:
    """One item of the list may hold several paths, on separate lines or with commas between them."""
    paths = []
    for item in entry.items():
        for line in item.lines():
            words = [word.strip(" `") for word in _BETWEEN_PATHS.split(line)]
            paths += [_project_path(word, item) for word in words if word]
    return paths


def _project_path(word: str, item: Entry) -> str:
    path = word.replace("\\", "/")
    if path.startswith(("/", "~")) or ".." in path.split("/"):
        item.fail(f"has {path}, which is outside the project. Count paths from its top folder.")
    is_whole_project = posixpath.normpath(path) == "."
    return "**" if is_whole_project else path.removeprefix("./")


def _named_texts(entry: Entry) -> dict[str, str]:
    """Reads `name: text` pairs. The items of a plain list become names with no text."""
    if entry.has_keys:
        return {name: value.text() for name, value in entry.pairs().items()}
    return {item.text(): "" for item in entry.items()}
