"""Finds a metric's value in what its command printed. What could be read in two ways is no value."""

import json
import re
from contextlib import suppress

from nightloop.modes.experiments.board_values import NUMBER
from nightloop.system.text import one_line, plain

LARGEST = 1e100  # squares of more would overflow
_VALUE = rf"(?P<value>{NUMBER}|[-+]?(?:nan|inf(?:inity)?))"


class Unreadable(Exception):
    pass


def not_yet(output: str) -> bool:
    return bool(re.match(r"not[ _-]yet\b", _lines(output)[-1], re.IGNORECASE))


def value(output: str, name: str, unit: str, *, by_name_only: bool = False) -> float:
    """The last value given under `name`, or else the number on the last line."""
    lines = _lines(output)
    named, bare = _named(lines, name, unit), None if by_name_only else _bare(lines, name, unit)
    if named is not None and bare is not None and usable(named) != usable(bare):
        # The code that is measured prints here too, and its line must not outrank the benchmark's.
        raise Unreadable(f"gave two values for {name}: {named:g} by name, and {bare:g} on its last line")
    if (found := bare if named is None else named) is not None:
        return usable(found)
    said = f"its last line is {one_line(lines[-1], 80)!r}" if lines[-1] else "it printed nothing"
    alone = "" if by_name_only else "a number alone on the last line, or "
    raise Unreadable(f"gave no value for {name}: {said}. It must print {alone}`{name}: NUMBER`")


def usable(number: float) -> float:
    if not abs(number) < LARGEST:
        raise Unreadable(f"gave {str(number)[:20]}, which is no result")
    return float(number)


def _named(lines: list[str], name: str, unit: str) -> float | None:
    named = re.compile(rf"(?i:(?:METRIC\s+)?{re.escape(name)}\s*[:=\s]\s*{_VALUE})\s*(?:{re.escape(unit)})?")
    for text in ("\n".join(lines), *reversed(lines)):
        if (found := _from_json(text, name)) is not None:
            return found
        if match := named.fullmatch(text):
            return float(match["value"])
        if "\n" not in text and re.match(rf"{re.escape(name)}\s*[:=]", text, re.IGNORECASE):
            raise Unreadable(
                f"printed {one_line(text, 80)!r}, which is not a number {f'of {unit}' if unit else 'alone'}"
            )
    return None


def _bare(lines: list[str], name: str, unit: str) -> float | None:
    # Under another label it may be another metric, such as a guardrail.
    label = r"(?:[^\d:=]*[:=]\s*)?" if name == "metric" and len(lines) == 1 else ""
    match = re.fullmatch(rf"(?i:{label}{_VALUE})\s*(?:{re.escape(unit)})?", lines[-1])
    return float(match["value"]) if match else None


def _from_json(text: str, name: str) -> float | None:
    if text.startswith("{"):
        with suppress(ValueError, RecursionError):
            found = json.loads(text).get(name)
            return found if type(found) in (int, float) else None
    return None


def _lines(output: str) -> list[str]:
    return [line for line in (plain(it).strip() for it in output.splitlines()) if line] or [""]
