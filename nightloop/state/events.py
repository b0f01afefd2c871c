"""`events.jsonl`: what happened, append-only. docs/architecture.md lists the events."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from nightloop.state.journal import Record
from nightloop.state.project import Project
from nightloop.state.stored import VERSION

Event = dict[str, Any]

_UNSYNCED = {"task_selected", "stage_start", "stage_end"}  # the next synced event takes them to disk


class Events:
    def __init__(self, project: Project, run: str = "") -> None:
        self.run = run
        self.subscribers: list[Callable[[Event], None]] = []
        self._project = project

    def emit(self, name: str, **fields: Any) -> None:
        event = self._event(name, fields)
        self._project.append(self._project.events_file, json.dumps(event) + "\n", sync=name not in _UNSYNCED)
        self._publish(event)

    def show(self, name: str, **fields: Any) -> None:
        """For subscribers only: never stored."""
        self._publish(self._event(name, fields))

    @contextmanager
    def stage(self, name: str, record: Record | None = None) -> Iterator[Event]:
        """Times a stage. What the caller puts in the dict goes into the closing event."""
        labels, result, started = record.labels if record else {}, Event(), time.monotonic()
        self.emit("stage_start", **labels, stage=name)
        try:
            yield result
        finally:
            self.emit("stage_end", **labels, stage=name, seconds=round(time.monotonic() - started, 3), **result)

    def _event(self, name: str, fields: Event) -> Event:
        now = datetime.fromtimestamp(time.time(), UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        event = {"version": VERSION, "timestamp": now, "event": name, "type": name, "run": self.run, **fields}
        return {key: value for key, value in event.items() if value not in ("", None, [], ())}

    def _publish(self, event: Event) -> None:
        for subscriber in self.subscribers:
            with suppress(OSError):  # a closed terminal must not end the work
                subscriber(event)


def read(project: Project, containing: str = "") -> Iterator[Event]:
    """Oldest first, passing over torn lines. `containing` spares parsing the lines that lack that text."""
    with suppress(FileNotFoundError), project.events_file.open(encoding="utf-8", errors="replace") as file:
        for line in file:
            if containing in line:
                try:
                    event = json.loads(line)
                except ValueError:
                    continue
                if isinstance(event, dict) and "event" in event:
                    yield event


def seconds(event: Event) -> float:
    """When it happened, in epoch seconds."""
    return datetime.fromisoformat(event["timestamp"]).timestamp()
