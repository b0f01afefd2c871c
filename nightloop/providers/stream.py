"""What the readers of JSON-lines CLIs share."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from nightloop.providers import events
from nightloop.providers.base import Reader
from nightloop.providers.installed import objects
from nightloop.providers.turn import CallOutcome, Event, Kind
from nightloop.system.process import Result
from nightloop.system.text import one_line

UNSTATED_RATE_WAIT = 20.0  # seconds, for a rate limit that names no delay

_DELAY = re.compile(r"(?:again in|retry in|reset after) ((?:\d+(?:\.\d+)? ?(?:ms|h|m|s))+)")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_NOISE = re.compile(r"\s*(warning|usage:|for more information|ripgrep is not|yolo mode|at |- To )", re.I)
_REFUSAL = re.compile(r"^(error|bwrap|sandbox-exec|unknown arg|invalid values|--[a-z])", re.I | re.M)


def stated_delay(message: str) -> float | None:
    """The seconds in "try again in 1.5s" or "will reset after 8h44m7s"."""
    found = _DELAY.search(message)
    return found and sum(float(n) * _SECONDS[unit] for n, unit in re.findall(r"([\d.]+) ?(ms|h|m|s)", found[1]))


class Stream(Reader):
    """Each line of stdout is a JSON object, and one of them is terminal."""

    cli: str
    sign_in: str  # the advice for a lost login

    def __init__(self, cwd: Path) -> None:
        self.answer = ""
        self._cwd = cwd
        self._started = False
        self._items = 0
        self._open: dict[str, dict[str, Any]] = {}

    @abstractmethod
    def read(self, line: dict[str, Any]) -> Iterable[Event]: ...

    @abstractmethod
    def ending(self, result: Result) -> CallOutcome:
        """The outcome, given that the terminal event came."""

    def feed(self, line: str) -> Iterator[Event]:
        for value in objects(line):
            self._started = True
            yield from self.read(value)

    def outcome(self, result: Result) -> CallOutcome:
        return self.ending(result) if self.finished else self.cut_short(result)

    def cut_short(self, result: Result) -> CallOutcome:
        """The outcome where no terminal event came."""
        if not self._started and (result.code == 127 or "execvp" in result.stderr):
            return self.refused(result, "Install it, or put it on your PATH.")
        if not self._started and _REFUSAL.search(result.stderr):
            return self.refused(result, "Correct its settings, or update it.")
        return self.failure("transient", f"stopped with exit code {result.code}. {_complaint(result)}")

    def refused(self, result: Result, advice: str) -> CallOutcome:
        if re.search("thread/resume|resuming session", result.stderr):
            advice = "Check the thread's id, and resume it in the folder where it began."
        return self.failure("needs_user", f"cannot start: {_complaint(result)}", advice)

    def failure(self, kind: Kind, message: str, advice: str = "", **details: Any) -> CallOutcome:
        said = one_line(message[:5000], 500).rstrip(".")
        return CallOutcome(kind, f"{self.cli}: {said}. {advice}".strip(), signed_out=advice == self.sign_in, **details)

    def said(self, kind: str, text: str) -> Event:
        return events.item("completed", self._number(), kind, text=text)

    def command(self, key: str, command: str) -> Event:
        return self._start(key, "command_execution", command=command, aggregated_output="", exit_code=None)

    def edit(self, key: str, path: str, kind: str) -> Event:
        return self._start(key, "file_change", changes=[{"path": str(self._cwd / path), "kind": kind}])

    def tool(self, key: str, name: str, arguments: Any) -> Event:
        """The event model has no item for a CLI's other built-in tools, so they pass as calls to its own server."""
        return self._start(
            key, "mcp_tool_call", server=self.cli, tool=name, arguments=arguments, result=None, error=None
        )

    def ended(self, key: str, ok: bool, output: str, exit_code: int | None) -> Iterator[Event]:
        if item := self._open.pop(key, None):
            item = {**item, "status": "completed" if ok else "failed"}
            if item["type"] == "command_execution":
                item |= {"aggregated_output": output, "exit_code": exit_code}
            elif item["type"] == "mcp_tool_call" and ok:
                item["result"] = {"content": [{"type": "text", "text": output}], "structured_content": None}
            elif item["type"] == "mcp_tool_call":
                item["error"] = {"message": output}
            yield {"type": "item.completed", "item": item}

    def _start(self, key: str, kind: str, **fields: Any) -> Event:
        event = events.item("started", self._number(), kind, **fields, status="in_progress")
        self._open[key] = event["item"]
        return event

    def _number(self) -> int:
        self._items += 1
        return self._items - 1


def _complaint(result: Result) -> str:
    """What stderr says, less warnings and the usage text that follows a bad flag."""
    before_usage = result.stderr[-50_000:].partition("Usage:")[0]
    return " ".join(line for line in before_usage.splitlines() if not _NOISE.match(line))[-450:]
