"""Reads the values of a task's fields: its paths, dependencies and verify commands."""

import re
import textwrap
from collections.abc import Iterator

from nightloop.backlog.fields import Field, fields_of
from nightloop.backlog.syntax import ID, LOOP_FIELDS, SPAN, TASK, VERIFY
from nightloop.backlog.task import State, Task

# Matches a comment in a value: "<!-- this -->", "(this)" or "# this".
_COMMENT = re.compile(r"<!--[^<>]*+>|(?<!\S)\([^()]*+\)(?![^\s,.])|(?<!\S)#\s.*")
_PATH = re.compile(r"(?>(?:\{[^{}]*+\}|[^,;，、])+)")
# Matches a remark after a path, as in "a.py: the model".
_REMARK = re.compile(r"(\.\w{1,9}+|/)(?::|\s[–—-])\s.*?(?=,\s*+\S{1,200}[./]\w|$)")
# Matches a path that is written as a link, in bold, or with a full stop after it.
_DECORATED_PATH = re.compile(r"\[[^\[\]]++\]\(([^()]++)\)|\*\*([^*/][^*]*+)\*\*|(.*\w)\.")
_QUOTED = re.compile(r"[\"'“‘](\w[^\"'“”‘’]*+)[\"'”’]")
_BRACKETED_TASKS = re.compile(rf"\(((?>(?:tasks?\s*+{ID}|and\b|[\s,])+))\)", re.I)
_REFERENCE = re.compile(rf"(?<![\w.])(?:tasks?\s*+)?#?({ID})(?!\w)", re.I)
_NOTHING = {"", "none", "n/a", "nothing", "-", "—", "–"}
_STATES: dict[str, State] = {"x": "done", "X": "done", "!": "blocked"}


def read_task(lines: list[str]) -> Task:
    head = TASK.match(lines[0])
    assert head
    fields = fields_of(lines)
    values = {field.name: " ".join(field.values) for field in fields}
    loop_lines = {number for field in fields if field.name in LOOP_FIELDS for number in field.lines}
    title = _title(head["rest"], head["em"])
    author_lines = [line.rstrip() for number, line in enumerate(lines) if number and number not in loop_lines]
    return Task(
        id=head["id"],
        title=title,
        state=_STATES.get(head["mark"], "pending"),
        files=tuple(dict.fromkeys(path for field in fields if field.name == "files" for path in paths(field))),
        verify=tuple(dict.fromkeys(command for field in fields for command in commands(field))),
        depends=tuple(dict.fromkeys(id for field in fields if field.name == "depends" for id in references(field)[0])),
        text="\n".join([f"Task {head['id']}: {title}", *author_lines]).rstrip(),
        fail_count=count(values.get("fail count", "")) or 0,
        failure_summary=values.get("last failure summary", ""),
        blocked_reason=values.get("blocked reason", ""),
        verdict=values.get("last verdict", "").strip("`"),
        evidence=values.get("evidence path", "").strip("`"),
        source=values.get("source", ""),
    )


def _title(rest: str, emphasis: str) -> str:
    """Takes the title from the rest of a task line, without its separator or the end of the emphasis around the id."""
    title = rest.replace(emphasis[::-1], "", 1).strip() if emphasis else rest.strip()
    return (title[1:] if title[:1] in ":：.-–—" else title).strip()


def count(value: str) -> int | None:
    """Reads a Fail count. An empty value counts as 0, and one that is not a whole number gives None."""
    digits = _COMMENT.sub("", value).strip("`* ") or "0"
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
    """Reads a list of paths that are not in backticks."""
    listed = _REMARK.sub(r"\1", _COMMENT.sub("", value)).strip()
    if re.fullmatch(r"\[(?=.*[,./])[^\[\]]*+\]", listed):  # "[a.py, b.py]" is a list, but "[id]" is a path.
        listed = listed[1:-1]
    names = []
    for name in _PATH.findall(listed):
        name = name.strip().strip("\"'“”‘’")
        decorated = _DECORATED_PATH.fullmatch(name)
        names.append(decorated[decorated.lastindex or 0] if decorated else name)
    return names


def references(field: Field) -> tuple[list[str], str]:
    """Returns the task ids that a field names, and any other text in it that could not be understood."""
    values = (_COMMENT.sub("", _BRACKETED_TASKS.sub(r"\1", value)) for value in field.values)
    text = ", ".join(values).replace("`", "").replace("*", "")
    rest = re.sub(r"\band\b|[\s,;&.，、\"'\[\]]+", " ", _REFERENCE.sub("", text), flags=re.I).strip()
    ids = _REFERENCE.findall(text)
    if not ids and rest.lower() in _NOTHING:
        return [], ""
    return ids, rest


def commands(field: Field) -> Iterator[str]:
    """Yields the verify commands in a field: the values of Verify, and what follows `verify:` in other fields."""
    if field.name in LOOP_FIELDS or field.name == "source":
        return
    for number, value in enumerate(field.values):
        # A later line of Verify is a command if the first line was empty or if it starts with a backtick.
        if field.name == "verify" and (number == 0 or not field.values[0] or value.startswith("`")):
            yield from _commands_in(value)
        else:
            yield from _commands_after_marker(value, allow_bare=field.name != "description")
    # A code fence under Verify, or after a line that says only "verify:", is one script.
    if field.code and (field.name == "verify" or (field.values and VERIFY.fullmatch(field.values[-1]))):
        script = textwrap.dedent("\n".join(field.code))
        yield f"set -e\n{script}" if len(field.code) > 1 else script


def _commands_after_marker(value: str, *, allow_bare: bool) -> list[str]:
    """Returns the commands after `verify:` in a line. Unless `allow_bare` is set, they must be in backticks."""
    if "verify" not in value.lower():
        return []
    # In a code span, `verify:` is a marker only at the very start, as in "Verify with `verify: make`". All other spans
    # are masked before the search.
    masked = SPAN.sub(lambda span: span[0] if VERIFY.match(span[2]) else "`" * len(span[0]), value)
    marker = VERIFY.search(masked)
    if not marker:
        return []
    marker_in_span = value[: marker.start()].endswith("`") and "`" not in marker[0]
    rest = value[marker.start() - 1 :] if marker_in_span else value[marker.end() :]
    return _commands_in(rest) if allow_bare or "`" in rest else []


def _commands_in(text: str) -> list[str]:
    """Returns each code span as a command, or the whole text as one command if it has no spans."""
    text = text.replace("\xa0", " ")  # A shell would not split words at a pasted no-break space.
    candidates = [span.strip() for _, span in SPAN.findall(text)] or [_bare_command(text)]
    candidates = [
        command[marker.end() :].strip() if (marker := VERIFY.match(command)) else command for command in candidates
    ]
    return [command.removeprefix("$ ") for command in candidates if command.lower() not in _NOTHING]


def _bare_command(text: str) -> str:
    command = text.partition("<!--")[0].strip("` \t")
    return quoted[1] if (quoted := _QUOTED.fullmatch(command)) else command
