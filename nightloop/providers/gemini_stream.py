"""Reads `gemini --output-format stream-json`. Exit 0 does not mean success, so the `result` event decides."""

import io
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from nightloop.providers import events
from nightloop.providers.installed import dig
from nightloop.providers.stream import UNSTATED_RATE_WAIT, Stream, stated_delay
from nightloop.providers.turn import CallOutcome, Event, Usage
from nightloop.system.process import MAX_LINE_BYTES, Result

# An API failure exits with its HTTP status, modulo 256.
_BAD_REQUEST, _UNAUTHORISED, _FORBIDDEN, _TOO_MANY = (status % 256 for status in (400, 401, 403, 429))
_SIGNED_OUT, _TURN_LIMIT = 41, 53
_BAD_SET_UP = (42, 44, 52, 55)  # input, sandbox, settings, trust


class GeminiStream(Stream):
    cli = "gemini"
    sign_in = "Export GEMINI_API_KEY, or run `gemini` and sign in (a personal Google account cannot)."

    def __init__(self, cwd: Path) -> None:
        super().__init__(cwd)
        self._text = io.StringIO()
        self._notice = ""
        self._last: dict[str, Any] = {}

    def read(self, line: dict[str, Any]) -> Iterator[Event]:
        match line:
            case {"type": "init", "session_id": str(thread)}:
                yield from events.opening(thread)
            case {"type": "message", "role": "assistant", "content": str(piece)}:
                if self._text.tell() < MAX_LINE_BYTES:  # a flood must not fill memory
                    self._text.write(piece)
            case {"type": "tool_use", "tool_id": str(key), "tool_name": str(name)}:
                yield from self._message()
                yield self._use(key, name, line.get("parameters"))
            case {"type": "tool_result", "tool_id": str(key)}:
                ok = line.get("status") == "success"  # also after a command that failed; its exit code is not given
                yield from self.ended(key, ok, str(line.get("output") or dig(line, "error", "message") or ""), None)
            case {"type": "error", "message": str(message)}:
                self._notice = message
                yield {"type": "error", "message": message}
            case {"type": "result"}:
                yield from self._message()
                self._last, self.finished = line, True

    def ending(self, result: Result) -> CallOutcome:
        sent, cached, total = (dig(self._last, "stats", n) or 0 for n in ("input_tokens", "cached", "total_tokens"))
        usage = Usage(sent, cached, max(total - sent, 0))  # its own output count leaves thinking out
        if self._last.get("status") != "success":
            message = str(dig(self._last, "error", "message") or self._notice).partition("\nPlease wait and")[0]
            return replace(self._failure(message, result.code), usage=usage)
        if "Loop detected" in self._notice:
            return self.failure("bad_output", self._notice, usage=usage)
        if not total and not self.answer:
            return self.failure("too_large", "the prompt does not fit the model's context window")
        return CallOutcome("answer", self.answer, usage=usage)

    def cut_short(self, result: Result) -> CallOutcome:
        if result.code == _SIGNED_OUT or "IneligibleTierError" in result.stderr:
            return self.refused(result, self.sign_in)
        if result.code in _BAD_SET_UP:
            return self.refused(result, "Check its settings and LOOP_GEMINI_FLAGS.")
        return super().cut_short(result)

    def _failure(self, message: str, code: int) -> CallOutcome:
        if "input token count" in message:
            return self.failure("too_large", message)
        if code in (_UNAUTHORISED, _FORBIDDEN, _SIGNED_OUT) or "API key" in message:
            return self.failure("needs_user", message, self.sign_in)
        if code == _BAD_REQUEST or re.search(r"limit: 0\b|not found", message):
            return self.failure("needs_user", message, "Choose a model that your plan has, with LOOP_GEMINI_MODEL.")
        if "daily quota" in message:
            return self.failure("limit", message, resets_at=_pacific_midnight())
        delay = stated_delay(message)
        if (code == _TOO_MANY and "No capacity" not in message) or (delay and "quota" in message):
            resets_at = delay and time.time() + delay
            return self.failure("limit", message, resets_at=resets_at, retry_after=delay or UNSTATED_RATE_WAIT)
        if code == _TURN_LIMIT:
            return self.failure("timeout", message)
        return self.failure("bad_output" if re.search("empty response|was blocked", message) else "transient", message)

    def _message(self) -> Iterator[Event]:
        """Text comes in pieces. Only what follows the last tool call is the answer."""
        self.answer, self._text = self._text.getvalue(), io.StringIO()
        if self.answer:
            yield self.said("agent_message", self.answer)

    def _use(self, key: str, name: str, arguments: Any) -> Event:
        match name, arguments:
            case "run_shell_command", {"command": str(command)}:
                return self.command(key, command)
            case "write_file" | "replace", {"file_path": str(path)}:
                return self.edit(key, path, "add" if name == "write_file" else "update")
        return self.tool(key, name, arguments)


def _pacific_midnight() -> float:
    """When a daily quota starts again."""
    tomorrow = datetime.now(ZoneInfo("America/Los_Angeles")) + timedelta(days=1)
    return tomorrow.replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
