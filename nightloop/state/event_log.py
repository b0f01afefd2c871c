"""`events.jsonl`: what happened, append-only."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, BinaryIO

import msgspec

from nightloop.model.attempt import Attempt
from nightloop.model.events import Event, EventName
from nightloop.model.steps import Step
from nightloop.state.json_files import VERSION
from nightloop.state.project import Project

# These are frequent and no decision rests on them, so they reach the disk with the next event that is synced.
_UNSYNCED = {EventName.TASK_SELECTED, EventName.STAGE_START, EventName.STAGE_END}
_CHUNK_BYTES = 1 << 18


class EventLog:
    def __init__(self, project: Project, run: str = "", *, stores: bool = True) -> None:
        self.run, self.stores = run, stores
        self.subscribers: list[Callable[[Event], None]] = []
        self._project = project

    def emit(self, name: EventName, **fields: Any) -> None:
        event = self._event(name, fields)
        if self.stores:
            self._project.append(self._project.events_file, json.dumps(event) + "\n", sync=name not in _UNSYNCED)
        self._publish(event)

    def show(self, name: EventName, **fields: Any) -> None:
        """Tells the subscribers, and stores nothing."""
        self._publish(self._event(name, fields))

    def notice(self, text: str) -> None:
        self.emit(EventName.NOTICE, text=text)

    @contextmanager
    def timed(self, step: Step, attempt: Attempt | None = None) -> Iterator[Event]:
        """Times the stage of `step`. What the caller puts in the dict is added to the closing event."""
        labels = {**(attempt.labels if attempt else {}), "stage": step.stage}
        result: Event = {}
        started = time.monotonic()
        self.emit(EventName.STAGE_START, **labels)
        try:
            yield result
        finally:
            self.emit(EventName.STAGE_END, **labels, seconds=round(time.monotonic() - started, 3), **result)

    def _event(self, name: EventName, fields: Event) -> Event:
        now = datetime.fromtimestamp(time.time(), UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        event = {"version": VERSION, "timestamp": now, "event": name, "type": name, "run": self.run, **fields}
        return {key: value for key, value in msgspec.to_builtins(event).items() if value not in ("", None, [], ())}

    def _publish(self, event: Event) -> None:
        for subscriber in self.subscribers:
            with suppress(OSError):  # A terminal that was closed must not end the work.
                subscriber(event)


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"


def read(project: Project, containing: str) -> Iterator[Event]:
    """The events whose line holds that text, oldest first. Filtering before parsing is several times as fast."""
    wanted = containing.encode()
    with suppress(FileNotFoundError), project.events_file.open("rb") as file:
        yield from read_on(file, lambda line: wanted in line)


def read_on(file: BinaryIO, wanted: Callable[[bytes], bool] | None = None) -> Iterator[Event]:
    """The events from the file's position on. It stops before a last line that is still being written."""
    while lines := file.readlines(_CHUNK_BYTES):
        is_cut_short = not lines[-1].endswith(b"\n")
        if is_cut_short:
            file.seek(-len(lines.pop()), os.SEEK_CUR)
        parsed = _parse(list(filter(wanted, lines)))
        # A line with no version is LoopDex's.
        yield from [event for event in parsed if isinstance(event, dict) and "event" in event and "version" in event]
        if is_cut_short:
            return


def _parse(lines: list[bytes]) -> list[Any]:
    """Parses all the lines in one call, which is several times as fast. A line that a crash tore is left out."""
    with suppress(ValueError, msgspec.DecodeError):
        return list(msgspec.json.decode(b"[%s]" % b",".join(lines)))
    parsed = []
    for line in lines:
        with suppress(ValueError):
            parsed.append(json.loads(line))  # Unlike msgspec, this reads the lone surrogates of an odd file name.
    return parsed
