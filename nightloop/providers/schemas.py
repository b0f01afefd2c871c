"""JSON Schemas for answers: checking a value against one, and the strict form that OpenAI wants."""

import json
from collections.abc import Iterable
from functools import lru_cache, reduce
from operator import getitem
from typing import TYPE_CHECKING, Any

from nightloop.errors import UserError
from nightloop.system.text import one_line

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

Schema = dict[str, Any]


def misfit(data: Any, schema: Schema) -> str:
    """Where and how `data` does not fit. First it takes out the nulls that only `strict` allows."""
    from referencing.exceptions import Unresolvable

    try:
        if errors := list(validator(schema).iter_errors(data)):
            _drop_refused_nulls(data, errors)
            errors = list(validator(schema).iter_errors(data))
    except Unresolvable as error:
        raise UserError(f"The JSON Schema refers to {error.ref}, which is not in it. Put that under $defs.") from error
    return one_line(f"{errors[0].json_path}: {errors[0].message}") if errors else ""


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
    import referencing

    schema = json.loads(text)
    kind = jsonschema.validators.validator_for(schema)
    try:
        kind.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise UserError(f"The JSON Schema is wrong at {error.json_path}: {error.message}. Correct it.") from error
    return kind(schema, registry=referencing.Registry())  # the default one downloads what a $ref names


def _drop_refused_nulls(data: Any, errors: Iterable["ValidationError"]) -> None:
    for error in errors:
        _drop_refused_nulls(data, error.context or ())
        if error.instance is None and error.absolute_path:
            *outer, key = error.absolute_path
            if isinstance(holder := reduce(getitem, outer, data), dict):
                holder.pop(key, None)
