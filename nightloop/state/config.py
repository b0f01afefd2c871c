"""Reads settings from flags, the environment and `config.env`, and edits that file."""

import io
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple
lazy from difflib import get_close_matches

lazy from dotenv.parser import parse_stream

from nightloop.backlog.syntax import BOM, ended, lines_of, newline_of
from nightloop.errors import UserError
from nightloop.state.settings import CLIS, STAGES, Settings, StageChoice
from nightloop.system.files import read_text, write_atomic
from nightloop.system.text import one_line, plain

MAX_CHARACTERS = 100_000

_BOOLEANS = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}
_NAMED_CHECK = re.compile(r"LOOP_CHECK_[A-Z0-9_]+")
_QUOTED = re.compile(r"`([^`]*)`|“([^“”]*)”|‘([^‘’]*)’")
_ASSIGNMENT = re.compile(
    r"""(?P<name>[^=]*=(?:[ \t]+(?=[^\s#]))?)"""
    r"""(?:(?P<quote>["'])(?>(?:\\.|(?!(?P=quote)).)*)(?P=quote)|.*?(?=\s++#|\s*+\Z))""",
    re.S,
)


class _Definition(NamedTuple):
    """What a variable sets, and which values it accepts."""

    attribute: str  # of Settings; empty for a per-stage variable such as LOOP_PLANNER_MODEL
    default: Any
    choices: tuple[str, ...] = ()
    least: int = 0


class _ConfigLine(NamedTuple):
    line: int
    text: str
    name: str  # empty for a comment, or a line that is no assignment
    value: str


def _stage_variable(stage: str, part: str) -> str:
    return f"LOOP_{stage}_{part}".upper()


_DEFINITIONS = {
    field.metadata["name"]: _Definition(field.name, field.default, field.metadata["choices"], field.metadata["least"])
    for field in fields(Settings)
    if field.metadata
} | {
    _stage_variable(stage, part): _Definition("", "", CLIS if part == "cli" else ())
    for stage in STAGES
    for part in StageChoice._fields
}


def _definition(name: str) -> _Definition | None:
    return _Definition("", "") if _NAMED_CHECK.fullmatch(name) else _DEFINITIONS.get(name)


def load(path: Path, flags: Mapping[str, object] | None = None) -> Settings:
    """Takes each setting from a flag, or else the environment, or else the file at `path`, which need not exist.

    `flags` maps attribute names of Settings to values. None means that the flag was not given.
    """
    in_file, warnings = _read_assignments(path)
    values: dict[str, Any] = {}
    sources: dict[str, str] = {}
    check_names = sorted(filter(_NAMED_CHECK.fullmatch, {*in_file, *os.environ}))
    for name in (*_DEFINITIONS, *check_names):
        definition = _definition(name)
        assert definition
        flag = (flags or {}).get(definition.attribute)
        candidates: list[tuple[str, str, str | None]] = [
            ("flag", "On the command line", None if flag is None else str(flag)),
            ("environment", "In the environment", os.environ.get(name)),
        ]
        if name in in_file:
            candidates.append(("config.env", *in_file[name]))
        for source, where, text in candidates:
            # An empty value counts only for a setting whose default is empty. Otherwise the next source is tried.
            if text is not None and (text.strip() or definition.default == ""):
                values[name], sources[name] = _convert(name, text.strip(), where), source
                break
    stages = {
        stage: StageChoice(*(values.pop(_stage_variable(stage, part), "") for part in StageChoice._fields))
        for stage in STAGES
    }
    named_checks = {name: command for name in check_names if (command := values.pop(name))}
    chosen = {_DEFINITIONS[name].attribute: value for name, value in values.items()}
    return Settings(**chosen, named_checks=named_checks, stages=stages, sources=sources, warnings=tuple(warnings))


def sets(path: Path, name: str) -> bool:
    """Whether the file has the setting, whatever overrides it."""
    return name in _read_assignments(path)[0]


def update(path: Path, values: Mapping[str, str]) -> None:
    """Sets variables by name, and leaves every other byte of the file as it is."""
    text = _read(path)
    newline, entries = newline_of(text), list(_parse_lines(text))
    for name, value in values.items():
        if _definition(name) and value:
            _convert(name, value, "Cannot save the setting")  # Raises UserError if the value is invalid.
    new_text = ""
    for entry in entries:
        changed = entry.name in values and values[entry.name] != entry.value
        new_text += _with_value(entry.text, values[entry.name]) if changed else entry.text
    assignments = {entry.name: entry.text for entry in entries if entry.name}
    export = "export " if assignments and all(line.split()[0] == "export" for line in assignments.values()) else ""
    for name, value in values.items():
        if name not in assignments:
            new_text = ended(new_text, newline) + f"{export}{name}={_quoted(value)}{newline}"
    bom = BOM if text.startswith(BOM) else ""
    write_atomic(path, bom + new_text)


def _read(path: Path) -> str:
    text = read_text(path) if path.exists() else ""
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"{path} is over the limit of {MAX_CHARACTERS:,} characters. Keep only settings in it.")
    return text


def _parse_lines(text: str) -> Iterator[_ConfigLine]:
    if not text:
        return
    for key, value, (original, line), _ in parse_stream(io.StringIO(text.removeprefix(BOM), newline="")):
        # dotenv counts the blank lines before an entry as part of it. The "." stands for the entry's own line.
        leading_space = original[: len(original) - len(original.lstrip())]
        blank_lines = len(lines_of(leading_space + ".")) - 1
        name = key.upper() if key and value is not None else ""
        yield _ConfigLine(line + blank_lines, original, name, value or "")


def _read_assignments(path: Path) -> tuple[dict[str, tuple[str, str]], list[str]]:
    """Returns the location and value of each setting in the file, and warnings about the lines that set nothing."""
    assignments, warnings = {}, []
    for line, text, name, value in _parse_lines(_read(path)):
        where, text = f"{path.name}, line {line}", text.strip()
        if _definition(name):
            assignments[name] = where, _intended_value(name, value, text, where)
        elif name and (suggestion := _closest_setting(name)):
            raise UserError(f"{where}: there is no setting {one_line(name, 60)}. Did you mean {suggestion}?")
        elif name and not name.startswith("LOOP_ALLOW_"):  # These are LoopDex's switches, and are ignored silently.
            warnings.append(f"{where}: {one_line(name, 60)} is not a setting, and is ignored.")
        elif not name and text and not text.startswith("#"):
            if ("=" in text and text[0] not in "=;/") or re.match(r"[-*\s]*(export\s+)?(LOOP|CODEX)_", text, re.I):
                raise UserError(f"{where}: cannot read this. Write NAME=value, with any quotes around the whole value.")
            warnings.append(f"{where}: this sets nothing, and is ignored. Start a comment with #.")
    return assignments, warnings


def _intended_value(name: str, value: str, text: str, where: str) -> str:
    """Checks the value that dotenv read from a line for common mistakes, and raises UserError if it finds one.

    Backticks or typographic quotes around the whole value are removed.
    """
    if text.partition("=")[2].lstrip().startswith(("'", '"')):
        if any(_definition(other) for other in re.findall(r"[\r\n](?:export )?(\w+)=", value)):
            raise UserError(f"{where}: the quote after {name}= takes in the settings below it. Close it.")
        return value
    if " #" in text and (value.count('"') % 2 or value.count("'") % 2):
        raise UserError(f"{where}: a # cuts {name} short. Put the whole value in quotes.")
    if value.endswith((" \\", "&&", "|")):
        raise UserError(f"{where}: {name} ends with its line. Write it on one, or put the whole value in quotes.")
    quoted = _QUOTED.fullmatch(value)
    return quoted[quoted.lastindex or 0] if quoted else value


def _closest_setting(name: str) -> str:
    """Returns the setting that an unknown name is probably a misspelling of, or an empty string."""
    name = name.replace("-", "_").strip("`*")
    if name.startswith("LOOP_ALLOW_"):
        return ""
    # Names are compared without the prefix that nearly all of them share, which would make any two look alike.
    by_stem = {known.removeprefix("LOOP_"): known for known in _DEFINITIONS}
    stems = [name]  # The prefix may be missing, as in CLI.
    if name.startswith("L") or "LOOP" in name:
        stems += [name.partition("_")[2], name.removeprefix("LOOP")]  # It may be mistyped, as in LOP_CLI or LOOPCLI.
    for stem in stems:
        if stem in by_stem:
            return by_stem[stem]
    close = get_close_matches(name.removeprefix("LOOP_"), by_stem, n=1, cutoff=0.75 if "LOOP" in name else 0.88)
    return by_stem[close[0]] if close else ""


def _convert(name: str, text: str, where: str) -> object:
    """Converts the text to the setting's type. Raises UserError, starting with `where`, if it is not valid."""
    definition = _definition(name)
    assert definition
    if isinstance(definition.default, bool):
        expected = "1 or 0"
        if text.lower() in _BOOLEANS:
            return _BOOLEANS[text.lower()]
    elif isinstance(definition.default, int):
        expected = f"a whole number, {definition.least} or more"
        if re.fullmatch(r"[0-9]{1,15}", text) and int(text) >= definition.least:
            return int(text)
    elif isinstance(definition.default, float):
        expected = f"a number, {definition.least} or more"
        if re.fullmatch(r"[0-9]{0,9}\.?[0-9]{1,9}", text) and float(text) >= definition.least:
            return float(text)
    elif definition.choices:
        expected = f"one of {', '.join(definition.choices)}"
        if text.lower() in (*definition.choices, ""):
            return text.lower()
    else:
        expected = "plain text (single quotes keep a backslash as it is)"
        # A shell would not split words at a pasted no-break space.
        text = text.replace("\r\n", "\n").replace("\xa0", " ")
        if plain(text) == text:
            return text
    raise UserError(f"{where}: {name} is {text[:60]!r}. Make it {expected}.")


def _with_value(text: str, value: str) -> str:
    """Replaces the value in an assignment, keeping its spacing, its kind of quotes and any comment after it."""
    old = _ASSIGNMENT.match(text)
    assert old
    return old["name"] + _quoted(value, old["quote"] or "") + text[old.end() :]


def _quoted(value: str, quote: str = "") -> str:
    """Writes a value in the given quotes. With none given, it is quoted only if it needs to be."""
    if not quote and re.fullmatch(r"[\w./:@%+,=-]*", value):
        return value
    quote = quote or ('"' if "'" in value else "'")
    return quote + value.replace("\\", "\\\\").replace(quote, f"\\{quote}") + quote
