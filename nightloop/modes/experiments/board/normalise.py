"""Turns the board's entries into plain data that the schema can validate.

The schema guides the walk: keys get their standard names, values get their types, and defaults are filled in. An
unknown key, a missing key or a value out of range is left for validation to report.
"""

from copy import deepcopy
from typing import Any

from nightloop.modes.experiments.board import values
from nightloop.modes.experiments.board.schema import SCHEMA, Schema
from nightloop.modes.experiments.board.values import fold
from nightloop.modes.experiments.board.yaml_values import Entry


class BoardSection(dict[str, Any]):
    """The values of the board or of a part of it, such as `metric`, and where each was typed."""

    def __init__(self, entry: Entry, schema: Schema) -> None:
        super().__init__()
        self.entry = entry
        self.schema = schema
        self.entries = _entries_by_key(entry, schema)


def normalise(top: Entry) -> BoardSection:
    return _section(top, SCHEMA, unit="")


def key_spellings(schema: Schema) -> dict[str, str]:
    """Maps the folded form of each key of a section, and of each synonym, to the key."""
    return {
        fold(spelling): key
        for key, key_schema in schema["properties"].items()
        for spelling in [key, *key_schema.get("x-synonyms", [])]
    }


def _entries_by_key(entry: Entry, schema: Schema) -> dict[str, Entry]:
    """Returns an entry for every key in the schema, given or not, and for every unknown key as it was typed."""
    is_shorthand = "x-shorthand-for" in schema and not entry.has_keys
    pairs = {schema["x-shorthand-for"]: entry} if is_shorthand else entry.pairs()
    spellings = key_spellings(schema)
    found: dict[str, Entry] = {}
    for typed_key, value in pairs.items():
        key = spellings.get(fold(typed_key), typed_key)
        if key in found:
            value.fail_as_repeat_of(found[key])
        found[key] = value
    return {key: entry.absent(key) for key in schema["properties"]} | found


def _section(entry: Entry, schema: Schema, unit: str, preset: dict[str, str] | None = None) -> BoardSection:
    section = BoardSection(entry, schema)
    section.update(preset or {})
    for key, child in section.entries.items():
        if key not in schema["properties"]:
            section[key] = None  # Validation refuses the key, so its value is not worth reading.
        elif key not in section:
            _fill(section, key, child, _unit_for(section, unit))
    return section


def _fill(section: BoardSection, key: str, entry: Entry, unit: str) -> None:
    """Sets the key to what was typed, or else to its default. With neither, the key stays out of the section."""
    schema = section.schema["properties"][key]
    # A section is read even when it is left out, because its own keys have defaults or are required.
    if entry.is_given or _is_section(schema):
        value = _value(entry, schema, unit)
        if value not in ("", []):
            section[key] = value
            return
    if "x-default-if-timed" in schema and section["read"] == "time":
        section[key] = schema["x-default-if-timed"]
    elif "default" in schema:
        section[key] = deepcopy(schema["default"])


def _unit_for(section: BoardSection, outer_unit: str) -> str:
    """Returns the unit that may follow a number: the section's own, or the metric's where it has none."""
    if "metric" in section:
        return str(section["metric"]["unit"])
    return str(section.get("unit", outer_unit))


def _value(entry: Entry, schema: Schema, unit: str) -> object:
    if _is_section(schema):
        return _section(entry, schema, unit)
    if "items" in schema:
        return _list(entry, schema, unit)
    return values.read(entry, schema, unit)


def _list(entry: Entry, schema: Schema, unit: str) -> list[object]:
    # One item too many is enough for validation to refuse the list. The rest could be aliases of something large.
    limit = schema["maxItems"] + 1 if "maxItems" in schema else None
    if "x-named-by" in schema and _is_named_sections(entry):
        sections: list[object] = []
        for name, item in list(entry.pairs().items())[:limit]:
            preset = {schema["x-named-by"]: name} if name else None
            sections.append(_section(item, schema["items"], unit, preset))
        return sections
    return [_value(item, schema["items"], unit) for item in entry.items()[:limit]]


def _is_section(schema: Schema) -> bool:
    return schema["type"] == "object" and "x-read-as" not in schema


def _is_named_sections(entry: Entry) -> bool:
    return entry.has_keys and all(value.has_keys for value in entry.pairs().values())
