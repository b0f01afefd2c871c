"""Reads settings from flags, the environment and `config.env`, and edits that file."""

import io
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from nightloop.backlog.syntax import BOM, ended, lines_of, newline_of
from nightloop.errors import UserError
from nightloop.state.settings import CLIS, STAGES, Settings, StageChoice
from nightloop.system.files import read_text, write_atomic
from nightloop.system.text import one_line, plain

MAX_CHARACTERS = 100_000

_SWITCH = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}
_QUOTED = re.compile(r"`([^`]*)`|“([^“”]*)”|‘([^‘’]*)’")
_ASSIGNMENT = re.compile(
    r"""(?P<name>[^=]*=(?:[ \t]+(?=[^\s#]))?)"""
    r"""(?:(?P<quote>["'])(?>(?:\\.|(?!(?P=quote)).)*)(?P=quote)|.*?(?=\s++#|\s*+\Z))""",
    re.S,
)


class _Row(NamedTuple):
    attribute: str
    default: Any
    choices: tuple[str, ...] = ()
    least: int = 0


class _ConfigLine(NamedTuple):
    line: int
    text: str
    name: str  # empty for a comment, or a line that is no assignment
    value: str


def _stage_name(stage: str, part: str) -> str:
    return f"LOOP_{stage}_{part}".upper()


_ROWS = {
    row.metadata["name"]: _Row(row.name, row.default, row.metadata["choices"], row.metadata["least"])
    for row in fields(Settings)
    if row.metadata
} | {
    _stage_name(stage, part): _Row("", "", CLIS if part == "cli" else ())
    for stage in STAGES
    for part in StageChoice._fields
}


def load(path: Path, flags: Mapping[str, object] | None = None) -> Settings:
    """`flags` maps attribute names of Settings to values; None means not given. The file need not exist."""
    written, warnings = _written(path)
    values: dict[str, Any] = {}
    sources: dict[str, str] = {}
    for name, row in _ROWS.items():
        flag = (flags or {}).get(row.attribute)
        offers: list[tuple[str, str, str | None]] = [
            ("flag", "On the command line", None if flag is None else str(flag)),
            ("environment", "In the environment", os.environ.get(name)),
            ("config.env", *written[name]) if name in written else ("", "", None),
        ]
        for source, where, text in offers:
            # An empty value switches off a setting that can be off, and otherwise says nothing.
            if text is not None and (text.strip() or row.default == ""):
                values[name], sources[name] = _convert(name, text.strip(), where), source
                break
    stages = {
        stage: StageChoice(*(values.pop(_stage_name(stage, part), "") for part in StageChoice._fields))
        for stage in STAGES
    }
    chosen = {_ROWS[name].attribute: value for name, value in values.items()}
    return Settings(**chosen, stages=stages, sources=sources, warnings=tuple(warnings))


def update(path: Path, values: Mapping[str, str]) -> None:
    """Sets variables by name. Every other byte of the file stays."""
    text = _read(path)
    newline, entries = newline_of(text), list(_entries(text))
    for name, value in values.items():
        if name in _ROWS and value:
            _convert(name, value, "Cannot save the setting")
    kept = "".join(
        _rewritten(entry.text, values[entry.name]) if values.get(entry.name, entry.value) != entry.value else entry.text
        for entry in entries
    )
    named = {entry.name: entry.text for entry in entries if entry.name}
    export = "export " if named and all(line.split()[0] == "export" for line in named.values()) else ""
    added = "".join(f"{export}{name}={_spelt(value)}{newline}" for name, value in values.items() if name not in named)
    write_atomic(path, BOM * text.startswith(BOM) + (ended(kept, newline) + added if added else kept))


def _read(path: Path) -> str:
    text = read_text(path) if path.exists() else ""
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"{path} is over the limit of {MAX_CHARACTERS:,} characters. Keep only settings in it.")
    return text


def _entries(text: str) -> Iterator[_ConfigLine]:
    if not text:
        return
    from dotenv.parser import parse_stream

    for key, value, (original, line), _ in parse_stream(io.StringIO(text.removeprefix(BOM), newline="")):
        line += len(lines_of(original[: len(original) - len(original.lstrip())] + ".")) - 1  # blank lines come first
        yield _ConfigLine(line, original, (key or "").upper() if value is not None else "", value or "")


def _written(path: Path) -> tuple[dict[str, tuple[str, str]], list[str]]:
    """Where each setting stands in the file and its value, and warnings about the lines that set nothing."""
    written, warnings = {}, []
    for line, text, name, value in _entries(_read(path)):
        where, text = f"{path.name}, line {line}", text.strip()
        if name in _ROWS:
            written[name] = where, _meant(name, value, text, where)
        elif name and (meant := _near(name)):
            raise UserError(f"{where}: there is no setting {one_line(name, 60)}. Did you mean {meant}?")
        elif name and not name.startswith("LOOP_ALLOW_"):  # LoopDex's own switches
            warnings.append(f"{where}: {one_line(name, 60)} is not a setting, and is ignored.")
        elif not name and text and not text.startswith("#"):
            if ("=" in text and text[0] not in "=;/") or re.match(r"[-*\s]*(export\s+)?(LOOP|CODEX)_", text, re.I):
                raise UserError(f"{where}: cannot read this. Write NAME=value, with any quotes around the whole value.")
            warnings.append(f"{where}: this sets nothing, and is ignored. Start a comment with #.")
    return written, warnings


def _meant(name: str, value: str, text: str, where: str) -> str:
    """The value that dotenv found in the text, unless that is plainly not what its writer meant."""
    if text.partition("=")[2].lstrip().startswith(("'", '"')):
        if any(other in _ROWS for other in re.findall(r"[\r\n](?:export )?(\w+)=", value)):
            raise UserError(f"{where}: the quote after {name}= takes in the settings below it. Close it.")
        return value
    if " #" in text and (value.count('"') % 2 or value.count("'") % 2):
        raise UserError(f"{where}: a # cuts {name} short. Put the whole value in quotes.")
    if value.endswith((" \\", "&&", "|")):
        raise UserError(f"{where}: {name} ends with its line. Write it on one, or put the whole value in quotes.")
    quoted = _QUOTED.fullmatch(value)
    return quoted[quoted.lastindex or 0] if quoted else value


def _near(name: str) -> str:
    from difflib import get_close_matches

    # Without the prefix that nearly all share, which would make any two names look alike.
    stems = {known.removeprefix("LOOP_"): known for known in _ROWS}
    name = name.replace("-", "_").strip("`*")
    tails = [] if name.startswith("LOOP_ALLOW_") else [name, name.partition("_")[2], name.removeprefix("LOOP")]
    exact = [tail for tail in tails if tail in stems and (tail == name or name[0] == "L" or "LOOP" in name)]
    close = exact or get_close_matches(name.removeprefix("LOOP_"), stems, n=1, cutoff=0.75 if "LOOP" in name else 0.88)
    return stems[close[0]] if tails and close else ""


def _convert(name: str, text: str, where: str) -> object:
    row = _ROWS[name]
    value: object = None
    if isinstance(row.default, bool):
        value, wanted = _SWITCH.get(text.lower()), "1 or 0"
    elif isinstance(row.default, int | float):
        whole = isinstance(row.default, int)
        wanted = f"a {'whole ' * whole}number, {row.least} or more"
        if re.fullmatch(r"[0-9]{1,15}" if whole else r"[0-9]{0,9}\.?[0-9]{1,9}", text) and float(text) >= row.least:
            value = type(row.default)(text)
    elif row.choices:
        value, wanted = text.lower() if text.lower() in (*row.choices, "") else None, f"one of {', '.join(row.choices)}"
    else:
        text = text.replace("\r\n", "\n").replace("\xa0", " ")  # a shell does not split at a pasted no-break space
        value, wanted = text if plain(text) == text else None, "plain text (single quotes keep a backslash as it is)"
    if value is None:
        raise UserError(f"{where}: {name} is {text[:60]!r}. Make it {wanted}.")
    return value


def _rewritten(text: str, value: str) -> str:
    old = _ASSIGNMENT.match(text)
    assert old
    return old["name"] + _spelt(value, old["quote"] or "") + text[old.end() :]


def _spelt(value: str, quote: str = "") -> str:
    if not quote and re.fullmatch(r"[\w./:@%+,=-]*", value):
        return value
    quote = quote or ('"' if "'" in value else "'")
    return quote + value.replace("\\", "\\\\").replace(quote, f"\\{quote}") + quote
