"""Writes what an agent does during a call to the log, cleaned and cut to size."""

import time
from contextlib import ExitStack, suppress
from pathlib import Path

from nightloop.model.attempt import Attempt
from nightloop.providers import CallOutcome, Event, Provider, Request
from nightloop.providers.narration import Narrator
from nightloop.state import agent_logs
from nightloop.state.agent_logs import EntryKind, LogEntry, LogWriter
from nightloop.state.event_log import EventLog
from nightloop.state.project import Project
from nightloop.system.secrets import Secrets, scanning
from nightloop.system.text import excerpt, plain

_LONGEST_MESSAGE, _LONGEST_ENTRY = 20_000, 4000
_LONGEST_SECRET = 10_000


class CallLogs:
    """A log that cannot be written must not cost an answer that was paid for, so nothing here raises OSError."""

    def __init__(self, project: Project, events: EventLog, secrets: Secrets) -> None:
        self._project, self._events, self._secrets = project, events, secrets
        self._held = ExitStack()  # Never closed, so that `logs -f` does not end between two calls.
        self._is_held = False

    def open(self, provider: Provider, request: Request, stage: str, attempt: Attempt | None) -> CallLog:
        writer = None
        with suppress(OSError):
            if self._events.stores:
                writer = LogWriter(self._project, str(attempt.id) if attempt else self._events.run)
            if writer and not self._is_held:
                self._held.enter_context(agent_logs.writing(self._project))
                self._is_held = True
        log = CallLog(writer, self._secrets, stage, attempt, request.cwd, streams=provider.streams)
        log.add("start", f"{provider.name} ({request.model})" if request.model else provider.name)
        return log


class CallLog:
    def __init__(
        self,
        writer: LogWriter | None,
        secrets: Secrets,
        stage: str,
        attempt: Attempt | None,
        cwd: Path,
        *,
        streams: bool,
    ) -> None:
        self._writer, self._secrets, self._stage, self._streams = writer, secrets, stage, streams
        self._task_id, self._number = (attempt.task.id, attempt.number) if attempt else ("", 0)
        self._narrator = Narrator(cwd)
        self._last_problem = ""

    def event(self, event: Event) -> None:
        for kind, text in self._narrator.tell(event):
            if self._streams or kind != "message":  # Otherwise it is the whole of stdout, which `printed` has had.
                self.add(kind, text)
            self._last_problem = text if kind == "problem" else ""

    def printed(self, text: str) -> None:
        self.add("message", text)

    def end(self, outcome: CallOutcome) -> None:
        if outcome.kind != "answer" and outcome.text != self._last_problem:
            self.add("problem", outcome.text)

    def add(self, kind: EntryKind, text: str) -> None:
        """The sandbox has hidden secrets line by line. One can still appear once pieces are joined or escapes gone."""
        text = self._secrets.hide(plain(text.replace("\r\n", "\n").replace("\r", "\n"))).rstrip()
        if self._writer and text:
            text = _shortened(text, _LONGEST_MESSAGE if kind == "message" else _LONGEST_ENTRY)
            with suppress(OSError):
                self._writer.add(LogEntry(time.time(), self._stage, kind, text, self._task_id, self._number))


def _shortened(text: str, limit: int) -> str:
    """Keys of known forms are hidden before the cut, which could halve one. The middle of a flood is not searched."""
    edge = limit + _LONGEST_SECRET
    if len(text) <= 2 * edge:
        return excerpt(scanning.hide(text), limit)
    return excerpt(scanning.hide(text[:edge]) + text[edge:-edge] + scanning.hide(text[-edge:]), limit)
