"""Loads `schema.json`, which states the board's keys, synonyms, types, ranges, choices and defaults.

To add a key, describe it in that file, then give it a field and fill the field in `__init__.py`. Keys are read in the
order of the schema, so `read` must come before the defaults that depend on it, and `unit` before any number.

Our own keywords say how a value may be typed, and what to tell the user when it is wrong:

    x-synonyms          Other names for this key.
    x-choice-synonyms   Other words for each choice in `enum`.
    x-choice-suffix     Words that may follow a choice, as in "lower is better".
    x-read-as           The reader in `values.py` to use, in place of the one for the value's `type`.
    x-default-if-timed  The default in a section that has `read: time`.
    x-shorthand-for     The key that is meant when a section is given as one value.
    x-named-by          The list may be typed as `name: section` pairs, and each name then fills this key.
    x-expected          Completes the advice "Make it ...". Whole numbers and choices do not need it.
    x-messages          A message of its own for a failed keyword, such as `minimum`.

A required key that is plain text needs `examples`, because the advice for a missing key shows the first one.
Mistakes are reported by key, so the items of a list must be texts, which cannot fail validation, or sections.
"""

import json
from pathlib import Path
from typing import Any

Schema = dict[str, Any]


def _load() -> Schema:
    schema = json.loads(Path(__file__).with_name("schema.json").read_bytes())
    definitions = schema.pop("$defs")
    return _without_references(schema, definitions)


def _without_references(schema: Schema, definitions: dict[str, Schema]) -> Schema:
    """Replaces each `$ref` with its definition, so that all of a key's keywords are found in one place."""
    schema = dict(schema)
    if reference := schema.pop("$ref", None):
        schema = definitions[reference.removeprefix("#/$defs/")] | schema
    if "items" in schema:
        schema["items"] = _without_references(schema["items"], definitions)
    if properties := schema.get("properties"):
        schema["properties"] = {key: _without_references(part, definitions) for key, part in properties.items()}
    return schema


SCHEMA = _load()


def default(*keys: str) -> Any:
    """Returns the default of a key. For `metric.repeats`, call `default("metric", "repeats")`."""
    schema = SCHEMA
    for key in keys:
        schema = schema["properties"][key]
    return schema["default"]
