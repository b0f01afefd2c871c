"""Writes tasks and fields in a file's own style. Free text is quoted where it could be read as a field or a task."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from nightloop.backlog import syntax
from nightloop.backlog.fields import fields_of
from nightloop.backlog.syntax import FIELD, MARKS, TASK, VERIFY
from nightloop.backlog.task import NewTask, State
from nightloop.errors import UserError
from nightloop.system.text import one_line, plain


class Style(NamedTuple):
    """How a backlog writes its tasks, so that new text can match it."""

    newline: str = "\n"
    bullet: str = "-"
    lead: str = "  - "  # the indent and bullet before a field's name
    emphasis: str = ""
    colon: str = ":"

    def field(self, name: str, value: str) -> str:
        return f"{self.lead}{self.emphasis}{name}{self.colon} {value}".rstrip() + self.newline

    def nested(self, line: str) -> str:
        indent = self.lead[: len(self.lead) - len(self.lead.lstrip())] or "  "
        return f"{indent * 2}{line}".rstrip() + self.newline

    def passage(self, name: str, text: str) -> str:
        """Writes a field of free text. Text with several lines or a `verify:` is quoted, so the parser skips it."""
        lines = plain(text.replace("\r\n", "\n").replace("\r", "\n")).strip().split("\n")
        if len(lines) == 1 and not VERIFY.search(lines[0]):
            return self.field(name, lines[0])
        return self.field(name, "") + "".join(self.nested(f"> {line}") for line in lines)


def style_of(task_text: str, newline: str) -> Style:
    """Returns the style of an existing task, taken from its bullet and its first field."""
    lines = syntax.lines_of(task_text)
    bullet = task_text.lstrip()[:1]
    style = Style(newline, bullet if bullet in ("*", "+") else "-")
    for field in fields_of(lines):
        if field.name and (match := FIELD.match(lines[field.start])):
            return style._replace(lead=match["lead"], emphasis=match["em"], colon=match["colon"])
    return style._replace(lead=f"{' ' * syntax.indent_of(task_text)}  {style.bullet} ")


def render(task: NewTask, style: Style) -> str:
    if not re.fullmatch(syntax.ID, task.id):
        raise UserError(f"{one_line(task.id)!r} is not a task id. Use digits and dots, such as 1.2.")
    mark = MARKS["blocked" if task.skipped else task.state]
    text = f"{style.bullet} [{mark}] Task {task.id}: {one_line(task.title, 1000)}{style.newline}"
    if task.files:
        text += style.field("Files", spans(task.files))
    if task.description.strip():
        text += style.passage("Description", task.description)
    if task.criteria:
        text += style.field("Completion criteria", "")
    for criterion in (one_line(criterion, len(criterion)) for criterion in task.criteria):
        item = f"{style.bullet} [ ] {criterion}"
        text += style.nested(f"> {item}" if VERIFY.search(item) or TASK.match(item) else item)
    text += "".join(style.field("Verify", spans([command])) for command in task.verify)
    text += style.field("Depends", task_list(task.depends))
    if task.source:
        text += style.field("Source", one_line(task.source, len(task.source)))
    text += style.field("Fail count", "0")
    if task.skipped:
        text += style.field("Blocked reason", one_line(task.skipped)) + style.field("Last verdict", "SKIPPED")
    return text


def spans(values: Iterable[str]) -> str:
    """Writes the values as a comma-separated list of Markdown code spans."""
    return ", ".join(_span(value.strip()) for value in values)


def _span(value: str) -> str:
    if not value or "\n" in value or plain(value) != value:
        raise UserError(f"{value[:80]!r} cannot be a path or a verify command. Give it as one line of plain text.")
    longest_run = max(map(len, re.findall("`+", value)), default=0)
    ticks = "`" * (longest_run + 1)
    return f"`{value}`" if ticks == "`" else f"{ticks} {value} {ticks}"


def on_one_line(script: str) -> str:
    """A verify may be a script of several lines, and a new task holds only single lines."""
    escaped = script.replace("\\", r"\\").replace("'", r"\'").replace("\n", r"\n")
    return f"eval $'{escaped}'" if "\n" in script else script


def task_list(ids: Iterable[str]) -> str:
    return ", ".join(f"Task {one_line(id)}" for id in dict.fromkeys(ids)) or "none"


def with_state(text: str, state: State) -> str:
    head = TASK.match(text)
    assert head
    if head["mark"].lower() == MARKS[state]:
        return text
    return text[: head.start("mark")] + MARKS[state] + text[head.end("mark") :]


def with_fields(text: str, values: Mapping[str, str | None], newline: str) -> str:
    """Sets fields of a task to one-line values. A field is changed in place, or added at the end. None removes it."""
    style = style_of(text, newline)
    lines = syntax.lines_of(syntax.ended(text, newline))
    fields = fields_of(lines)
    for name, value in values.items():
        existing = [field for field in fields if field.name == name.lower()]
        if len(existing) == 1 and existing[0].values == [value]:
            continue
        old_line = lines[existing[0].start] if existing else ""
        match = FIELD.match(old_line.rstrip())
        for field in existing:
            for number in field.lines:
                lines[number] = ""  # Emptied rather than deleted, so that the other fields' line numbers stay valid.
        if value is None:
            continue
        if match:
            label, line_end = old_line[: match.end("colon")], old_line[match.end() :]
            lines[existing[0].start] = f"{label} {value}{line_end}"
        else:
            lines.append(style.field(name, value))
    return like(text, "".join(lines))


def like(old: str, new: str) -> str:
    """Returns `new`, without its final line end if `old` had none."""
    return new if old.endswith(("\n", "\r")) else new.rstrip("\r\n")
