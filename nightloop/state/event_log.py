"""`events.jsonl`: what happened, append-only. docs/architecture.md lists the events."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from nightloop.state.journal import Record
from nightloop.state.json_files import VERSION
from nightloop.state.project import Project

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


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"


def read(project: Project, containing: str = "", without: str = "\0") -> Iterator[Event]:
    """Oldest first, passing over torn lines. The two texts spare parsing the lines that are not wanted."""
    with suppress(FileNotFoundError), project.events_file.open(encoding="utf-8", errors="replace") as file:
        while lines := file.readlines(1 << 18):
            parsed = _parse([line for line in lines if containing in line and without not in line])
            yield from [event for event in parsed if isinstance(event, dict) and "event" in event]


def _parse(lines: list[str]) -> list[Any]:
    """Many lines in one call take half the time."""
    with suppress(ValueError):
        return list(json.loads(f"[{','.join(lines)}]"))
    return [event for line in lines for event in _parse([line])] if len(lines) > 1 else []


def seconds(event: Event) -> float:
    """When it happened, in epoch seconds."""
    return datetime.fromisoformat(event["timestamp"]).timestamp()
