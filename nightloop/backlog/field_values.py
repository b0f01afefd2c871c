"""What a task's fields say: its paths, dependencies and commands."""

import re
import textwrap
from collections.abc import Iterator

from nightloop.backlog.fields import Field, fields_of
from nightloop.backlog.syntax import ID, LOOP_FIELDS, SPAN, TASK, VERIFY
from nightloop.backlog.task import State, Task

_ASIDE = re.compile(r"<!--[^<>]*+>|(?<!\S)\([^()]*+\)(?![^\s,.])|(?<!\S)#\s.*")
_PATH = re.compile(r"(?>(?:\{[^{}]*+\}|[^,;，、])+)")
_REMARK = re.compile(r"(\.\w{1,9}+|/)(?::|\s[–—-])\s.*?(?=,\s*+\S{1,200}[./]\w|$)")  # "a.py: the model"
_DRESSED = re.compile(r"\[[^\[\]]++\]\(([^()]++)\)|\*\*([^*/][^*]*+)\*\*|(.*\w)\.")  # a link, bold, a full stop
_QUOTED = re.compile(r"[\"'“‘](\w[^\"'“”‘’]*+)[\"'”’]")
_BRACKETED_TASKS = re.compile(rf"\(((?>(?:tasks?\s*+{ID}|and\b|[\s,])+))\)", re.I)
_REFERENCE = re.compile(rf"(?<![\w.])(?:tasks?\s*+)?#?({ID})(?!\w)", re.I)
_NOTHING = {"", "none", "n/a", "nothing", "-", "—", "–"}
_STATES: dict[str, State] = {"x": "done", "X": "done", "!": "blocked"}


def read_task(lines: list[str]) -> Task:
    head = TASK.match(lines[0])
    assert head
    fields = fields_of(lines)
    said = {field.name: " ".join(field.values) for field in fields}
    written = {number for field in fields if field.name in LOOP_FIELDS for number in field.lines}
    title = _title(head["rest"], head["em"])
    stated = [line.rstrip() for number, line in enumerate(lines) if number and number not in written]
    return Task(
        id=head["id"],
        title=title,
        state=_STATES.get(head["mark"], "pending"),
        files=tuple(dict.fromkeys(path for field in fields if field.name == "files" for path in paths(field))),
        verify=tuple(dict.fromkeys(command for field in fields for command in commands(field))),
        depends=tuple(dict.fromkeys(id for field in fields if field.name == "depends" for id in references(field)[0])),
        text="\n".join([f"Task {head['id']}: {title}", *stated]).rstrip(),
        fail_count=count(said.get("fail count", "")) or 0,
        failure_summary=said.get("last failure summary", ""),
        blocked_reason=said.get("blocked reason", ""),
        verdict=said.get("last verdict", "").strip("`"),
        evidence=said.get("evidence path", "").strip("`"),
        source=said.get("source", ""),
    )


def _title(rest: str, emphasis: str) -> str:
    title = rest.replace(emphasis[::-1], "", 1).strip() if emphasis else rest.strip()
    return (title[1:] if title[:1] in ":：.-–—" else title).strip()


def count(value: str) -> int | None:
    digits = _ASIDE.sub("", value).strip("`* ") or "0"
    return int(digits) if digits.isdecimal() and len(digits) < 10 else None


def paths(field: Field) -> Iterator[str]:
    for value in field.values:
        if spans := SPAN.findall(value):
            names = [name for _, span in spans for name in span.split(", ")]
        else:
            names = _bare_paths(value)
        for name in map(str.strip, names):
            if name.lower() not in _NOTHING:
                yield name.removeprefix("./") or "."


def _bare_paths(value: str) -> list[str]:
    listed = _REMARK.sub(r"\1", _ASIDE.sub("", value)).strip()
    if re.fullmatch(r"\[(?=.*[,./])[^\[\]]*+\]", listed):
        listed = listed[1:-1]
    names = (name.strip().strip("\"'“”‘’") for name in _PATH.findall(listed))
    return [dressed[dressed.lastindex or 0] if (dressed := _DRESSED.fullmatch(name)) else name for name in names]


def references(field: Field) -> tuple[list[str], str]:
    """The ids that a field names, and what else it says."""
    values = (_ASIDE.sub("", _BRACKETED_TASKS.sub(r"\1", value)) for value in field.values)
    text = ", ".join(values).replace("`", "").replace("*", "")
    rest = re.sub(r"\band\b|[\s,;&.，、\"'\[\]]+", " ", _REFERENCE.sub("", text), flags=re.I).strip()
    ids = _REFERENCE.findall(text)
    return ids, "" if not ids and rest.lower() in _NOTHING else rest


def commands(field: Field) -> Iterator[str]:
    if field.name in LOOP_FIELDS or field.name == "source":
        return
    for number, value in enumerate(field.values):
        listed = field.name == "verify" and (number == 0 or not field.values[0] or value.startswith("`"))
        yield from _spans(value) if listed else _marked(value, bare=field.name != "description")
    if field.code and (field.name == "verify" or VERIFY.fullmatch(field.values[-1] if field.values else "")):
        script = textwrap.dedent("\n".join(field.code))
        yield f"set -e\n{script}" if len(field.code) > 1 else script


def _marked(value: str, *, bare: bool) -> list[str]:
    """The commands after `verify:` in a line. Without `bare`, only those in backticks count."""
    if "verify" not in value.lower():
        return []
    # Inside a code span the word is a marker only at the start, as in "Verify with `verify: make`".
    masked = SPAN.sub(lambda span: span[0] if VERIFY.match(span[2]) else "`" * len(span[0]), value)
    marker = VERIFY.search(masked)
    if not marker:
        return []
    quoted = value[: marker.start()].endswith("`") and "`" not in marker[0]
    rest = value[marker.start() - 1 :] if quoted else value[marker.end() :]
    return _spans(rest) if bare or "`" in rest else []


def _spans(text: str) -> list[str]:
    text = text.replace("\xa0", " ")  # a shell does not split at a pasted no-break space
    found = [span.strip() for _, span in SPAN.findall(text)] or [_bare_command(text)]
    found = [command[marker.end() :].strip() if (marker := VERIFY.match(command)) else command for command in found]
    return [command.removeprefix("$ ") for command in found if command.lower() not in _NOTHING]


def _bare_command(text: str) -> str:
    command = text.partition("<!--")[0].strip("` \t")
    return quoted[1] if (quoted := _QUOTED.fullmatch(command)) else command
