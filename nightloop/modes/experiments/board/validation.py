"""Checks a normalised board against its schema, and reports a mistake with its line, its cause and the fix."""

from difflib import get_close_matches
from typing import Any, NamedTuple

lazy from jsonschema import Draft202012Validator, ValidationError

from nightloop.modes.experiments.board.normalise import BoardSection, key_spellings
from nightloop.modes.experiments.board.schema import Schema
from nightloop.modes.experiments.board.values import fold
from nightloop.system.text import one_line


class _Mistake(NamedTuple):
    section: BoardSection
    key: str
    keyword: str  # the schema's keyword that failed, such as `required` or `minimum`

    @property
    def is_unknown_key(self) -> bool:
        return self.key not in self.section.schema["properties"]

    @property
    def line(self) -> int:
        return self.section.entries[self.key].line


def validate(board: BoardSection) -> None:
    """Raises UserError for the first mistake in the board."""
    errors = Draft202012Validator(board.schema).iter_errors(board)
    mistakes = [_locate(error, board) for error in errors]
    if mistakes:
        # Unknown keys come first, because a misspelt key is also the reason why the right one is missing.
        first = min(mistakes, key=lambda mistake: (not mistake.is_unknown_key, mistake.line))
        first.section.entries[first.key].fail(_message(first))


def _locate(error: ValidationError, board: BoardSection) -> _Mistake:
    """Finds the key that an error is about, and the section that holds it."""
    keyword = str(error.validator)
    # These two keywords fail on a whole section, and the error names the key only in its prose.
    if isinstance(section := error.instance, BoardSection):
        if keyword == "required":
            missing = [key for key in section.schema["required"] if key not in section]
            return _Mistake(section, missing[0], keyword)
        if keyword == "additionalProperties":
            unknown = [key for key in section if key not in section.schema["properties"]]
            return _Mistake(section, unknown[0], keyword)
    # The path may go on past the key, into a list or an amount, so the last section on the way is the one.
    mistakes = []
    value: Any = board
    for step in error.absolute_path:
        if isinstance(value, BoardSection):
            mistakes.append(_Mistake(value, str(step), keyword))
        value = value[step]
    return mistakes[-1]


def _message(mistake: _Mistake) -> str:
    section, key, keyword = mistake
    if mistake.is_unknown_key:
        return f"means nothing here. {_suggest_key(key, section.schema)}"
    schema = section.schema["properties"][key]
    if own_message := schema.get("x-messages", {}).get(keyword):
        return str(own_message)
    if keyword == "maxItems":
        return f"has more than {schema['maxItems']} entries. Shorten it."
    if keyword == "required" and "examples" in schema:
        return f"is missing. Add it, as in `{key}: {schema['examples'][0]}`."
    if keyword == "required":
        return f"is missing. Make it {_expected(schema)}."
    typed = one_line(section.entries[key].text(), 60)
    return f"is {typed!r}. Make it {_expected(schema)}."


def _suggest_key(unknown_key: str, schema: Schema) -> str:
    spellings = key_spellings(schema)
    if close := get_close_matches(fold(unknown_key), spellings, n=1):
        return f"Did you mean {spellings[close[0]]}?"
    return f"Use {', '.join(schema['properties'])}."


def _expected(schema: Schema) -> str:
    if "x-expected" in schema:
        return str(schema["x-expected"])
    if "enum" in schema:
        return " or ".join(schema["enum"])
    if schema["type"] == "integer":
        return f"a whole number from {schema['minimum']} to {schema['maximum']}"
    return f"a valid {schema['type']}"
