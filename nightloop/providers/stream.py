"""The base class for reading a CLI that prints one JSON object on each line."""

import re
import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from nightloop.providers import events
from nightloop.providers.base import Reader
from nightloop.providers.call_types import CallOutcome, Event, Kind
from nightloop.providers.installed import dig, json_lines
from nightloop.system.process import Result
from nightloop.system.text import one_line

UNSTATED_RATE_WAIT = 20.0  # seconds, for a rate limit that names no delay

_DELAY = re.compile(r"(?:again in|retry in|reset after) ((?:\d+(?:\.\d+)? ?(?:ms|h|m|s))+)")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_NOISE = re.compile(r"\s*(warning|usage:|for more information|ripgrep is not|yolo mode|at |- To )", re.I)
_REFUSAL = re.compile(r"^(error|bwrap|sandbox-exec|unknown arg|invalid values|--[a-z])", re.I | re.M)


def stated_delay(message: str) -> float | None:
    """Returns the seconds in "try again in 1.5s" or "will reset after 8h44m7s"."""
    match = _DELAY.search(message)
    if not match:
        return None
    return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(r"([\d.]+) ?(ms|h|m|s)", match[1]))


class JsonStream(Reader):
    """Reads a CLI whose stdout has a JSON object on each line. One of them, the terminal event, ends the turn."""

    cli: str
    sign_in: str  # the advice to give when the user is signed out

    def __init__(self, cwd: Path) -> None:
        self.answer = ""
        self._cwd = cwd
        self._started = False
        self._item_count = 0
        self._open_items: dict[str, dict[str, Any]] = {}  # the tool calls that have not ended, by the CLI's id for them

    @abstractmethod
    def read(self, line: dict[str, Any]) -> Iterable[Event]:
        """Translates one of the CLI's objects into events."""

    @abstractmethod
    def finished_outcome(self, result: Result) -> CallOutcome:
        """Returns the outcome of a call whose terminal event arrived."""

    def feed(self, line: str) -> Iterator[Event]:
        for value in json_lines(line):
            self._started = True
            for event in self.read(value):
                self.model_answered |= dig(event, "item", "type") not in (None, "error")
                yield event

    def outcome(self, result: Result) -> CallOutcome:
        return self.finished_outcome(result) if self.finished else self.unfinished_outcome(result)

    def unfinished_outcome(self, result: Result) -> CallOutcome:
        """Returns the outcome of a call whose process ended without a terminal event."""
        if not self._started and (result.code == 127 or "execvp" in result.stderr):
            return self.start_failure(result, "Install it, or put it on your PATH.")
        if not self._started and _REFUSAL.search(result.stderr):
            return self.start_failure(result, "Correct its settings, or update it.")
        return self.failure("transient", f"stopped with exit code {result.code}. {_error_text(result)}")

    def start_failure(self, result: Result, advice: str) -> CallOutcome:
        """Returns the outcome of a call in which the CLI refused to start."""
        if re.search("thread/resume|resuming session", result.stderr):
            advice = "Check the thread's id, and resume it in the folder where it began."
        return self.failure("needs_user", f"cannot start: {_error_text(result)}", advice)

    def failure(self, kind: Kind, message: str, advice: str = "", **details: Any) -> CallOutcome:
        cause = one_line(message[:5000], 500).rstrip(".")
        return CallOutcome(kind, f"{self.cli}: {cause}. {advice}".strip(), signed_out=advice == self.sign_in, **details)

    def rate_limit(self, message: str, delay: float | None) -> CallOutcome:
        """Returns the outcome of a call that hit a rate limit. `delay` is the wait that the service asked for."""
        resets_at = time.time() + delay if delay else delay
        return self.failure("limit", message, resets_at=resets_at, retry_after=delay or UNSTATED_RATE_WAIT)

    def text_item(self, kind: str, text: str) -> Event:
        return events.item("completed", self._next_number(), kind, text=text)

    def start_command(self, key: str, command: str) -> Event:
        return self._start(key, "command_execution", command=command, aggregated_output="", exit_code=None)

    def start_edit(self, key: str, path: str, kind: str) -> Event:
        return self._start(key, "file_change", changes=[{"path": str(self._cwd / path), "kind": kind}])

    def start_tool(self, key: str, name: str, arguments: Any) -> Event:
        """Reports any other built-in tool as a call to an MCP server named after the CLI, for want of a better item."""
        return self._start(
            key, "mcp_tool_call", server=self.cli, tool=name, arguments=arguments, result=None, error=None
        )

    def finish_item(self, key: str, ok: bool, output: str, exit_code: int | None) -> Iterator[Event]:
        if item := self._open_items.pop(key, None):
            item = {**item, "status": "completed" if ok else "failed"}
            if item["type"] == "command_execution":
                item |= {"aggregated_output": output, "exit_code": exit_code}
            elif item["type"] == "mcp_tool_call" and ok:
                item["result"] = {"content": [{"type": "text", "text": output}], "structured_content": None}
            elif item["type"] == "mcp_tool_call":
                item["error"] = {"message": output}
            yield {"type": "item.completed", "item": item}

    def _start(self, key: str, kind: str, **fields: Any) -> Event:
        event = events.item("started", self._next_number(), kind, **fields, status="in_progress")
        self._open_items[key] = event["item"]
        return event

    def _next_number(self) -> int:
        self._item_count += 1
        return self._item_count - 1


def _error_text(result: Result) -> str:
    """Returns the end of stderr, without warnings or the usage text that follows a bad flag."""
    before_usage = result.stderr[-50_000:].partition("Usage:")[0]
    return " ".join(line for line in before_usage.splitlines() if not _NOISE.match(line))[-450:]
