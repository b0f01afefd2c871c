"""Reads `codex exec --json`. A failed turn has a message but no error code, so it is classified by its wording."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import Any

from nightloop.providers.call_types import CallOutcome, Event, Kind, Usage
from nightloop.providers.codex_account import NOWHERE
from nightloop.providers.installed import dig, json_lines
from nightloop.providers.stream import JsonStream, stated_delay
from nightloop.system.process import Result

_SIGN_IN = "Run `codex login`."
_BILLING = "Check your plan and billing."
_FAILURES: list[tuple[str, Kind, str]] = [
    (r"Quota exceeded|upgrade to Plus|status 402", "needs_user", _BILLING),
    (r"status 40[13]|(sign|log) in again|refresh token", "needs_user", _SIGN_IN),
    (r"Missing environment variable", "needs_user", "Export it."),
    (r"ran out of room|context_length_exceeded|status 413", "too_large", ""),
    (r"invalid_prompt|usage polic|flagged", "bad_output", ""),
    (r"^\{|status 40[04]|does not exist|not supported", "needs_user", "Check the model and Codex's config.toml."),
]
_RESET = re.compile(r"[Tt]ry again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)")
_ROLLOUT_TAIL = 100_000


class CodexStream(JsonStream):
    cli = "codex"
    sign_in = _SIGN_IN

    def __init__(self, cwd: Path, sessions: Path) -> None:
        super().__init__(cwd)
        self._sessions = sessions
        self._thread = ""
        self._command_ran = False
        self._sandbox_failed = False
        self._terminal_event: dict[str, Any] = {}

    def read(self, line: dict[str, Any]) -> Iterator[Event]:
        match line:
            case {"type": "thread.started", "thread_id": str(thread)}:
                self._thread = thread
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self.answer = text
            case {"type": "item.completed", "item": {"aggregated_output": str(output), "exit_code": code}}:
                if code and output.startswith("bwrap: "):
                    self._sandbox_failed = True
                else:
                    self._command_ran = True
            case {"type": "turn.completed" | "turn.failed"}:
                self._terminal_event, self.finished = line, True
        if "type" in line:
            yield line

    def finished_outcome(self, result: Result) -> CallOutcome:
        if self._sandbox_failed and not self._command_ran:  # Codex reports such a turn as completed.
            advice = "Allow it to use user namespaces."
            return self.failure("needs_user", "its own sandbox cannot start, so it ran no command", advice)
        if self._terminal_event["type"] == "turn.completed":
            counts = self._terminal_event.get("usage") or {}
            usage = Usage(*(counts.get(f"{name}_tokens", 0) for name in ("input", "cached_input", "output")))
            return CallOutcome("answer", self.answer, usage=usage, quota_used=self._quota_used())
        message = str(dig(self._terminal_event, "error", "message"))
        if NOWHERE in message:  # Codex tried to refresh its token, which is blocked in the sandbox.
            return self.failure("needs_user", "the service refused its token", _SIGN_IN)
        if "hit your usage limit" in message:
            return self.failure("limit", message, resets_at=_reset_time(message))
        if re.search("out of credits|spend cap", message):
            return self.failure("needs_user", message, _BILLING, out_of_credits=True)
        for pattern, kind, advice in _FAILURES:
            if re.search(pattern, message):
                return self.failure(kind, message, advice)
        if re.search(r"status:? 429|rate limit exceeded", message):
            return self.rate_limit(message, stated_delay(message))
        return self.failure("transient", message)

    def unfinished_outcome(self, result: Result) -> CallOutcome:
        if "input_too_large" in result.stderr:
            return self.failure("too_large", "the prompt is over its limit of 1,048,576 characters")
        if re.search("--skip-git-repo-check|No prompt provided|Output schema file", result.stderr):
            return self.start_failure(result, "")
        return super().unfinished_outcome(result)

    def _quota_used(self) -> float | None:
        """Reads the used share of the quota from the thread's rollout file, because `codex exec` does not print it."""
        used = []
        with suppress(OSError):
            for path in self._sessions.glob(f"{date.today():%Y/%m/%d}/rollout-*-{self._thread}.jsonl"):
                with path.open("rb") as file:
                    file.seek(max(path.stat().st_size - _ROLLOUT_TAIL, 0))
                    records = list(json_lines(file.read().decode(errors="replace")))
                for limits in filter(None, (dig(record, "payload", "rate_limits") for record in records)):
                    used = [dig(limits, window, "used_percent") for window in ("primary", "secondary")]
        return max((percent / 100 for percent in used if isinstance(percent, int | float)), default=None)


def _reset_time(message: str) -> float | None:
    """Reads the time in "try again at 11:03 PM", as epoch seconds.

    Codex uses the local time zone, and leaves out the date if it is today. It also cuts off the seconds, so a minute is
    added.
    """
    match = _RESET.search(message)
    if not match:
        return None
    day = f"{match[1]} {match[2]}" if match[1] else f"{date.today():%b %d %Y}"
    with suppress(ValueError):
        return datetime.strptime(f"{day} {match[3]}", "%b %d %Y %I:%M %p").timestamp() + 60
    return None
