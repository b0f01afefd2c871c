"""Asks for JSON, finds it in an answer, and checks it against the schema."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from nightloop.errors import UserError
from nightloop.providers.turn import Outcome, Request
from nightloop.system.text import one_line

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

Schema = dict[str, Any]

_OPENER = re.compile(r'\{\s*["}]|\[')
_MAX_FALSE_STARTS = 200  # each can cost a pass over the whole answer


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
    values = list(_values(outcome.text))
    # Only the last one counts: an earlier one may be quoted from the prompt, or left from a broken stream.
    values = [value for value in values if validator(schema).is_type(value, _top_type(schema, value))] or values
    if not values:
        return replace(outcome, kind="bad_output", text=f"The answer held no JSON: {one_line(outcome.text)}")
    data = _without_optional_nulls(values[-1], schema)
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


def _top_type(schema: Schema, value: Any) -> str:
    return schema["type"] if isinstance(schema.get("type"), str) else "object"


def _values(text: str) -> Iterator[Any]:
    """The whole text as JSON, or else each outermost object and array in it."""
    decoder = json.JSONDecoder(strict=False)
    try:
        yield decoder.decode(text)
        return
    except (ValueError, RecursionError):
        position = false_starts = 0
    while false_starts < _MAX_FALSE_STARTS and (opener := _OPENER.search(text, position)):
        try:
            value, position = decoder.raw_decode(text, opener.start())
            yield value
        except (ValueError, RecursionError):
            position, false_starts = opener.start() + 1, false_starts + 1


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
