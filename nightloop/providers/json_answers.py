"""Asks for JSON, finds it in an answer, and checks it against the schema."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from nightloop.providers.call_types import CallOutcome, Request
from nightloop.providers.schemas import Schema, mismatch
from nightloop.system.text import one_line

_OPENERS = {"{": re.compile(r'\{\s*"'), "[": re.compile(r"\[")}
_MAX_VALUES = 1000  # The search for JSON is bounded, because each attempt can cost a pass over the whole answer.


def joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def not_a_command(prompt: str) -> str:
    """Keeps a CLI from taking a prompt that starts with `/word` for one of its own slash commands."""
    return f"Request: {prompt}" if prompt.lstrip().startswith("/") else prompt


def schema_note(request: Request) -> str:
    """Returns a sentence that asks for the schema in the prompt, for a CLI that has no flag for it."""
    if request.schema is None:
        return ""
    return f"End your answer with JSON that fits this schema: {json.dumps(request.schema, separators=(',', ':'))}"


def checked(outcome: CallOutcome, schema: Schema | None) -> CallOutcome:
    """Adds the validated JSON to an answer, or turns the answer into a `bad_output` that says what is wrong."""
    if outcome.kind != "answer":
        return outcome
    if not outcome.text.strip():
        return replace(outcome, kind="bad_output", text="The answer was empty.")
    if schema is None:
        return outcome
    try:
        data = _last_json(outcome.text, "[" if schema.get("type") == "array" else "{")
        problem = mismatch(data, schema)
    except ValueError, RecursionError:
        return replace(outcome, kind="bad_output", text=f"The answer held no whole JSON: {one_line(outcome.text)}")
    if problem:
        return replace(outcome, kind="bad_output", text=f"The answer did not fit the schema at {problem}")
    return replace(outcome, data=data)


def _last_json(text: str, bracket: str) -> Any:
    """Parses the whole text, or else the last value in it that opens with `bracket`.

    Raises ValueError if that value is broken. An earlier value never counts, because it may be quoted from the prompt,
    or left over from a stream that was retried.
    """
    decoder = json.JSONDecoder(strict=False)
    with suppress(ValueError):
        return decoder.decode(text)
    position = last_start = 0
    for _ in range(_MAX_VALUES):
        opener = _OPENERS[bracket].search(text, position)
        if not opener:
            return decoder.raw_decode(text, last_start)[0]
        last_start, position = opener.start(), opener.start() + 1
        with suppress(ValueError):
            position = decoder.raw_decode(text, last_start)[1]
    raise ValueError
