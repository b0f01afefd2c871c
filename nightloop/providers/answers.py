"""Asks for JSON, finds it in an answer, and checks it against the schema."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from nightloop.errors import UserError
from nightloop.providers.turn import Outcome, Request
from nightloop.system.text import one_line

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

Schema = dict[str, Any]

_OPENERS = {"{": re.compile(r'\{\s*"'), "[": re.compile(r"\[")}
_MOST_VALUES = 1000  # each can cost a pass over the whole answer


def joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def not_a_command(prompt: str) -> str:
    """For a CLI that takes a first `/word` as one of its own commands."""
    return f"Request: {prompt}" if prompt.lstrip().startswith("/") else prompt


def schema_note(request: Request) -> str:
    """For a CLI that has no flag for a schema."""
    if request.schema is None:
        return ""
    return f"End your answer with JSON that fits this schema: {json.dumps(request.schema, separators=(',', ':'))}"


def checked(outcome: Outcome, schema: Schema | None) -> Outcome:
    """An answer with its data, or else `bad_output` with what is wrong."""
    if outcome.kind != "answer":
        return outcome
    if not outcome.text.strip():
        return replace(outcome, kind="bad_output", text="The answer was empty.")
    if schema is None:
        return outcome
    try:
        data = _without_optional_nulls(_last_json(outcome.text, "[" if schema.get("type") == "array" else "{"), schema)
    except (ValueError, RecursionError):
        return replace(outcome, kind="bad_output", text=f"The answer held no whole JSON: {one_line(outcome.text)}")
    if error := next(validator(schema).iter_errors(data), None):
        problem = one_line(f"{error.json_path}: {error.message}")
        return replace(outcome, kind="bad_output", text=f"The answer did not fit the schema at {problem}")
    return replace(outcome, data=data)


def validator(schema: Schema) -> "Validator":
    """Raises UserError if `schema` is not one."""
    return _validator(json.dumps(schema))


def strict(schema: Any) -> Any:
    """As OpenAI's strict mode wants it: objects are closed, and an optional property is required but may be null."""
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for key in copy.keys() & {"properties", "$defs", "definitions"}:
        copy[key] = {name: strict(part) for name, part in copy[key].items()}
    if "items" in copy:
        copy["items"] = strict(copy["items"])
    if "anyOf" in copy:
        copy["anyOf"] = [strict(part) for part in copy["anyOf"]]
    if copy.get("type") == "object" or "properties" in copy:
        properties = {
            name: part if name in copy.get("required", ()) else {"anyOf": [part, {"type": "null"}]}
            for name, part in copy.get("properties", {}).items()
        }
        copy |= {"properties": properties, "required": list(properties), "additionalProperties": False}
    return copy


@lru_cache(maxsize=32)
def _validator(text: str) -> "Validator":
    import jsonschema

    schema = json.loads(text)
    kind = jsonschema.validators.validator_for(schema)
    try:
        kind.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise UserError(f"The JSON Schema is wrong at {error.json_path}: {error.message}. Correct it.") from error
    return kind(schema)


def _last_json(text: str, bracket: str) -> Any:
    """The whole text, or else the last value in it that opens with `bracket`. Raises ValueError if that is broken.

    An earlier one never counts: it may be quoted from the prompt, or left from a stream that was tried again.
    """
    decoder = json.JSONDecoder(strict=False)
    with suppress(ValueError):
        return decoder.decode(text)
    position = last = 0
    for _ in range(_MOST_VALUES):
        opener = _OPENERS[bracket].search(text, position)
        if not opener:
            return decoder.raw_decode(text, last)[0]
        last, position = opener.start(), opener.start() + 1
        with suppress(ValueError):
            position = decoder.raw_decode(text, last)[1]
    raise ValueError


def _without_optional_nulls(value: Any, schema: Any) -> Any:
    """Undoes `strict`."""
    if not isinstance(schema, dict):
        return value
    if isinstance(value, list):
        return [_without_optional_nulls(entry, schema.get("items")) for entry in value]
    if not isinstance(value, dict):
        return value
    properties, required = schema.get("properties", {}), schema.get("required", ())
    return {
        name: _without_optional_nulls(entry, properties.get(name))
        for name, entry in value.items()
        if entry is not None or name in required or name not in properties
    }
