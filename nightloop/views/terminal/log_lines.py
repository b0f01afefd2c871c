"""`logs`: entries as lines. All that an agent wrote is indented, so none of it can pass for the runner's words."""

import time
from collections.abc import Iterator
from typing import Any

from nightloop.queries.log_feed import Happening, time_at
from nightloop.state.agent_logs import EntryKind, LogEntry
from nightloop.system.text import one_line
from nightloop.views import formatting
from nightloop.views.redaction import without_secrets
from nightloop.views.terminal import event_lines
from nightloop.views.terminal.layout import paint

# What stands before an entry's first line, what before its others, and its style.
_LOOKS: dict[EntryKind, tuple[str, str, dict[str, Any]]] = {
    "message": ("", "", {}),
    "thinking": ("thinks: ", "  ", {"dim": True}),
    "command": ("$ ", "  ", {"fg": "cyan"}),
    "edit": ("edits ", "  ", {"fg": "cyan"}),
    "tool": ("uses ", "  ", {"fg": "cyan"}),
    "output": ("| ", "| ", {"dim": True}),
    "problem": ("! ", "  ", {"fg": "red"}),
    "gap": ("[… the log was too long, and a part is left out here …]", "", {"fg": "yellow"}),
}


class LogLines:
    def __init__(self, *, names_tasks: bool) -> None:
        self._names_tasks = names_tasks
        self._headings: dict[str, tuple[int, str]] = {}  # By task id: the attempt and stage that were last named.

    def of(self, happening: Happening) -> Iterator[str]:
        clock = time.strftime("%H:%M:%S", time.localtime(time_at(happening)))
        task = f" {one_line(happening.task_id) or '-':<4}" if self._names_tasks else ""
        margin = paint(f"{clock}{task} ", dim=True)
        if isinstance(happening, LogEntry):
            return (f"{margin}{line}" for line in self._entry_lines(happening))
        ending = without_secrets(event_lines.describe(happening.end))
        ending = ending or f"Task {one_line(happening.task_id)} was split."  # The runner applied its proposal.
        return iter([margin + paint(ending, bold=True, fg="green" if happening.passed else "yellow")])

    def _entry_lines(self, entry: LogEntry) -> Iterator[str]:
        if entry.kind == "start" or self._headings.get(entry.task_id) != (entry.attempt, entry.stage):
            self._headings[entry.task_id] = entry.attempt, entry.stage
            yield paint(_heading(entry), bold=True)
        if entry.kind != "start":
            first, others, style = _LOOKS[entry.kind]
            for number, line in enumerate(without_secrets(entry.text).split("\n")):
                yield f"  {paint(f'{others if number else first}{line}', **style)}"


def _heading(entry: LogEntry) -> str:
    stage = formatting.stage(entry.stage)
    what = f"Task {entry.task_id}, attempt {entry.attempt}: {stage}" if entry.task_id else stage.capitalize()
    cli = f" with {entry.text}" if entry.kind == "start" else ""
    is_today = time.localtime(entry.time)[:3] == time.localtime()[:3]
    return one_line(what + cli + ("" if is_today else time.strftime(", on %a %d %b", time.localtime(entry.time))))
