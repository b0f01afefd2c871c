"""Loads JSON and YAML within size limits. Every scalar stays a string, so that an id such as 1.10 is not changed."""

import json
import re
from collections.abc import Sized
from pathlib import Path
from typing import Any

lazy from ruamel.yaml import YAML
lazy from ruamel.yaml.error import YAMLError

from nightloop.backlog.blocks import MAX_TASKS
from nightloop.errors import UserError
from nightloop.system.text import one_line

MAX_DEPTH = 50
MAX_YAML = 2_000_000
MAX_GROWTH = 10  # YAML aliases may expand a file to this many times its size.

_NEXT_VALUE = re.compile(r"\S")


def load(text: str, path: Path, *, is_json: bool) -> Any:
    size_left = MAX_GROWTH * len(text) + 100_000

    def copy(value: Any, depth: int) -> Any:
        nonlocal size_left
        size_left -= 1 + (len(value) if isinstance(value, str) else 0)
        if size_left < 0:
            raise UserError(f"Aliases make {path} over {MAX_GROWTH} times its size. Write the tasks out.")
        if depth > MAX_DEPTH:
            raise RecursionError
        if isinstance(value, list):
            check_task_limit(value, path)
            return [copy(part, depth + 1) for part in value]
        if isinstance(value, dict):
            mapping = {str(key): copy(part, depth + 1) for key, part in value.items()}
            if isinstance(mapping.get("<<"), dict):  # YAML's merge key brings in the keys of another mapping.
                inherited = mapping.pop("<<")
                return inherited | mapping
            return mapping
        if value is None or (not is_json and value in ("~", "null")):
            return ""
        return str(value).lower() if isinstance(value, bool) else str(value)

    try:
        return copy(_json(text, path) if is_json else _yaml(text, path), 0)
    except RecursionError:
        raise UserError(f"{path} is nested over {MAX_DEPTH} levels deep. Flatten it.") from None


def check_task_limit(tasks: Sized, path: Path) -> None:
    if len(tasks) > MAX_TASKS:
        raise UserError(f"{path} is over the limit of {MAX_TASKS:,} tasks. Split it into smaller files.")


def _json(text: str, path: Path) -> Any:
    """Returns the file's one value, or a list of its values if there are several in a row, as in JSONL."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)
    values, position = [], 0
    try:
        while start := _NEXT_VALUE.search(text, position):
            value, position = decoder.raw_decode(text, start.start())
            values.append(value)
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}). Correct it.") from error
    one_line_of_jsonl = isinstance(values[0], dict) and {"id", "status"} <= values[0].keys()
    return values if len(values) > 1 or one_line_of_jsonl else values[0]


def _yaml(text: str, path: Path) -> Any:
    if len(text) > MAX_YAML:
        raise UserError(f"{path} is over the limit of {MAX_YAML // 1_000_000} MB for YAML. Split it.")
    try:
        return YAML(typ="base").load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = one_line(str(getattr(error, "problem", error)))
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise UserError(
            f"{where}: not valid YAML ({cause}). Check the indents, and quote text with a colon."
        ) from error
    except (OverflowError, ValueError) as error:
        raise UserError(f"{path} has a \\U escape that is no character. Use single quotes there.") from error
