"""Finds a metric's value in what its command printed. Output that could be read in two ways is refused."""

import json
import re
from contextlib import suppress

from nightloop.modes.experiments.board.values import NUMBER
from nightloop.system.text import one_line, plain

LARGEST = 1e100  # The statistics square each value, and much larger ones would overflow.
# NaN and infinity are matched too, so that they are refused by name and an earlier line is not read in their place.
_VALUE = rf"(?P<value>{NUMBER}|[-+]?(?:nan|inf(?:inity)?))"
_ANY_LABEL = r"(?:[^\d:=]*[:=]\s*)?"


class Unreadable(Exception):
    """The output holds no usable value. The message continues a sentence whose subject is the command."""


def not_yet(output: str) -> bool:
    """Tells whether the last line says that the result is not ready."""
    return bool(re.match(r"not[ _-]yet\b", _lines(output)[-1], re.IGNORECASE))


def value(output: str, name: str, unit: str, *, by_name_only: bool = False) -> float:
    """Returns the last value that is printed under `name`, or else the number on the last line."""
    lines = _lines(output)
    named = _value_by_name(lines, name, unit)
    last = None if by_name_only else _value_on_last_line(lines, name, unit)
    if named is not None and last is not None and usable(named) != usable(last):
        # The code being measured prints to the same output. A line of its own must not override the benchmark's.
        raise Unreadable(f"gave two values for {name}: {named:g} by name, and {last:g} on its last line")
    if named is not None:
        return usable(named)
    if last is not None:
        return usable(last)
    printed = f"its last line is {one_line(lines[-1], 80)!r}" if lines[-1] else "it printed nothing"
    other_way = "" if by_name_only else "a number alone on the last line, or "
    raise Unreadable(f"gave no value for {name}: {printed}. It must print {other_way}`{name}: NUMBER`")


def usable(number: float) -> float:
    """Returns the number as a float. Raises Unreadable if it is NaN, infinite or too large."""
    if abs(number) < LARGEST:  # This is false for NaN too.
        return float(number)
    raise Unreadable(f"gave {str(number)[:20]}, which is no result")


def _value_by_name(lines: list[str], name: str, unit: str) -> float | None:
    """Reads `time: 0.42`, `time=0.42`, `METRIC time 0.42` or `{"time": 0.42}`, where `time` is the name."""
    pattern = _value_pattern(rf"(?:METRIC\s+)?{re.escape(name)}\s*[:=\s]\s*", unit)
    # The whole output is tried first, because JSON may span several lines. Then each line is, from the last one up.
    for text in ("\n".join(lines), *reversed(lines)):
        if (found := _value_in_json(text, name)) is not None:
            return found
        if match := pattern.fullmatch(text):
            return float(match["value"])
        is_one_line = "\n" not in text
        if is_one_line and re.match(rf"{re.escape(name)}\s*[:=]", text, re.IGNORECASE):
            expected = f"a number of {unit}" if unit else "a number alone"
            raise Unreadable(f"printed {one_line(text, 80)!r}, which is not {expected}")
    return None


def _value_on_last_line(lines: list[str], name: str, unit: str) -> float | None:
    # A number with some other label could belong to another metric, such as a guardrail. So a label is accepted only
    # when the user has not named the metric and the command printed nothing else.
    allows_label = name == "metric" and len(lines) == 1
    match = _value_pattern(_ANY_LABEL if allows_label else "", unit).fullmatch(lines[-1])
    return float(match["value"]) if match else None


def _value_pattern(label: str, unit: str) -> re.Pattern[str]:
    """Matches the label, a value and perhaps the unit. Case matters only in the unit, since Mb is not MB."""
    return re.compile(rf"(?i:{label}{_VALUE})\s*(?:{re.escape(unit)})?")


def _value_in_json(text: str, name: str) -> float | None:
    if text.startswith("{"):
        with suppress(ValueError, RecursionError):
            found = json.loads(text).get(name)
            return found if type(found) in (int, float) else None  # `isinstance` would take true and false as ints.
    return None


def _lines(output: str) -> list[str]:
    """Returns the lines that are not blank. Empty output gives one empty line, so there is always a last line."""
    lines = [plain(line).strip() for line in output.splitlines()]
    return [line for line in lines if line] or [""]
