"""JSON Schemas for answers: checking a value against one, and the strict form that OpenAI wants."""

import json
from collections.abc import Iterable
from functools import lru_cache, reduce
from operator import getitem
from typing import Any

lazy import jsonschema
lazy import referencing
lazy from jsonschema import ValidationError
lazy from jsonschema.protocols import Validator
lazy from referencing.exceptions import Unresolvable

from nightloop.errors import UserError
from nightloop.system.text import one_line

Schema = dict[str, Any]


def mismatch(data: Any, schema: Schema) -> str:
    """Says where and how `data` fails to fit the schema. Returns an empty string if it fits.

    Under the `strict` form of a schema, a model writes null for an optional property that it leaves out. Such nulls are
    first removed from `data`, in place.
    """
    try:
        if errors := list(validator(schema).iter_errors(data)):
            _drop_refused_nulls(data, errors)
            errors = list(validator(schema).iter_errors(data))
    except Unresolvable as error:
        raise UserError(f"The JSON Schema refers to {error.ref}, which is not in it. Put that under $defs.") from error
    return one_line(f"{errors[0].json_path}: {errors[0].message}") if errors else ""


def validator(schema: Schema) -> Validator:
    """Returns a validator for the schema. Raises UserError if the schema itself is invalid."""
    return _validator(json.dumps(schema))


def strict(schema: Any) -> Any:
    """Converts a schema for OpenAI's strict mode.

    Objects allow no additional properties, and each optional property becomes a required one that may be null.
    """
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
def _validator(text: str) -> Validator:
    schema = json.loads(text)
    validator_class = jsonschema.validators.validator_for(schema)
    try:
        validator_class.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise UserError(f"The JSON Schema is wrong at {error.json_path}: {error.message}. Correct it.") from error
    # The default registry would download whatever a $ref names.
    return validator_class(schema, registry=referencing.Registry())


def _drop_refused_nulls(data: Any, errors: Iterable[ValidationError]) -> None:
    for error in errors:
        _drop_refused_nulls(data, error.context or ())
        if error.instance is None and error.absolute_path:
            *parent_path, key = error.absolute_path
            if isinstance(parent := reduce(getitem, parent_path, data), dict):
                parent.pop(key, None)
