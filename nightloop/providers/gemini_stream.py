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
from nightloop.providers.call_types import CallOutcome, Event, Usage
from nightloop.providers.installed import dig
from nightloop.providers.stream import JsonStream, stated_delay
from nightloop.system.process import MAX_LINE_BYTES, Result

# An API failure exits with its HTTP status, modulo 256.
_BAD_REQUEST, _UNAUTHORISED, _FORBIDDEN, _TOO_MANY = (status % 256 for status in (400, 401, 403, 429))
_SIGNED_OUT, _TURN_LIMIT = 41, 53
_BAD_SET_UP = (42, 44, 52, 55)  # Gemini's exit codes for an error in its input, sandbox, settings or folder trust
_WAITING = re.compile(r"^Attempt \d+ failed: (.*) Retrying after \d+ms")


class GeminiStream(JsonStream):
    cli = "gemini"
    sign_in = (
        "Export GEMINI_API_KEY, or put it in ~/.gemini/.env: a key typed into Gemini's own dialog goes to the OS "
        "keychain, which the sandbox hides. With a Code Assist licence, run `gemini` and sign in "
        "(a personal Google account cannot)."
    )

    def __init__(self, cwd: Path) -> None:
        super().__init__(cwd)
        self._text = io.StringIO()
        self._notice = ""
        self._heard_at = time.time()
        self._terminal_event: dict[str, Any] = {}

    def read(self, line: dict[str, Any]) -> Iterator[Event]:
        self._heard_at = time.time()
        match line:
            case {"type": "init", "session_id": str(thread)}:
                yield from events.opening(thread)
            case {"type": "message", "role": "assistant", "content": str(piece)}:
                self.model_answered = True  # The pieces become an event only when the message is whole.
                if self._text.tell() < MAX_LINE_BYTES:  # Endless output must not fill the memory.
                    self._text.write(piece)
            case {"type": "tool_use", "tool_id": str(key), "tool_name": str(name)}:
                yield from self._flush_message()
                yield self._start_tool_use(key, name, line.get("parameters"))
            case {"type": "tool_result", "tool_id": str(key)}:
                # Gemini reports success even for a shell command that failed, and does not give its exit code.
                ok = line.get("status") == "success"
                output = str(line.get("output") or dig(line, "error", "message") or "")
                yield from self.finish_item(key, ok, output, None)
            case {"type": "error", "message": str(message)}:
                self._notice = message
                yield {"type": "error", "message": message}
            case {"type": "result"}:
                yield from self._flush_message()
                self._terminal_event, self.finished = line, True

    def finished_outcome(self, result: Result) -> CallOutcome:
        stats = self._terminal_event.get("stats")
        sent, cached, total = (dig(stats, name) or 0 for name in ("input_tokens", "cached", "total_tokens"))
        usage = Usage(sent, cached, max(total - sent, 0))  # Gemini's count of output tokens leaves out thinking.
        if self._terminal_event.get("status") != "success":
            message = str(dig(self._terminal_event, "error", "message") or self._notice)
            message = message.partition("\nPlease wait and")[0]
            return replace(self._classify_failure(message, result.code), usage=usage)
        if "Loop detected" in self._notice:
            return self.failure("bad_output", self._notice, usage=usage)
        if not total and not self.answer:
            return self.failure("too_large", "the prompt does not fit the model's context window")
        return CallOutcome("answer", self.answer, usage=usage)

    def unfinished_outcome(self, result: Result) -> CallOutcome:
        if result.code == _SIGNED_OUT or "IneligibleTierError" in result.stderr:
            return self.start_failure(result, self.sign_in)
        if result.code in _BAD_SET_UP:
            return self.start_failure(result, "Check its settings and LOOP_GEMINI_FLAGS.")
        return super().unfinished_outcome(result)

    def awaited_limit(self, result: Result) -> CallOutcome | None:
        """Older versions sleep until a subscription's quota resets, and say so only on stderr."""
        waiting = _WAITING.search(result.stderr.rstrip().rpartition("\n")[2])
        if waiting and (resets_at := self._heard_at + (stated_delay(waiting[1]) or 0)) > time.time():
            return self.failure("limit", waiting[1], resets_at=resets_at)
        return None

    def _classify_failure(self, message: str, code: int) -> CallOutcome:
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
            return self.rate_limit(message, delay)
        if code == _TURN_LIMIT:
            return self.failure("timeout", message)
        return self.failure("bad_output" if re.search("empty response|was blocked", message) else "transient", message)

    def _flush_message(self) -> Iterator[Event]:
        """Joins the pieces of text received so far into a message. The one after the last tool call is the answer."""
        self.answer, self._text = self._text.getvalue(), io.StringIO()
        if self.answer:
            yield self.text_item("agent_message", self.answer)

    def _start_tool_use(self, key: str, name: str, arguments: Any) -> Event:
        match name, arguments:
            case "run_shell_command", {"command": str(command)}:
                return self.start_command(key, command)
            case "write_file" | "replace", {"file_path": str(path)}:
                return self.start_edit(key, path, "add" if name == "write_file" else "update")
        return self.start_tool(key, name, arguments)


def _pacific_midnight() -> float:
    """When a daily quota starts again."""
    tomorrow = datetime.now(ZoneInfo("America/Los_Angeles")) + timedelta(days=1)
    return tomorrow.replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
