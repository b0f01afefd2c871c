"""Reads and writes the small, versioned JSON files that only Nightloop writes."""

import json
from pathlib import Path
from typing import Any

import msgspec

from nightloop.errors import UserError

VERSION = 1


def load[T](path: Path, kind: type[T]) -> T:
    """A file that is missing gives the defaults of `kind`. So does one with no version, which is LoopDex's."""
    try:
        data = dict(json.loads(path.read_bytes(), object_hook=_without_empty_objects)) if path.exists() else {}
        version = data.pop("version", None)
        if version not in (None, VERSION):
            raise UserError(f"{path} was written by a newer Nightloop (format {version}). Upgrade this one.")
        return msgspec.convert(data if version else {}, kind, str_keys=True)
    except (ValueError, TypeError, msgspec.ValidationError) as error:
        raise UserError(f"{path} is damaged ({error}). Move it away; landed work is safe in git.") from error


def dump(value: object) -> str:
    # Not msgspec's own encoder, which refuses the lone surrogates that stand for odd bytes in a file name.
    return json.dumps({"version": VERSION, **msgspec.to_builtins(value)}) + "\n"


def _without_empty_objects(fields: dict[str, Any]) -> dict[str, Any]:
    """In these files `{}` means the same as a field that is left out."""
    return {name: value for name, value in fields.items() if value != {}}
