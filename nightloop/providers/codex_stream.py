"""Reads `codex exec --json`. A failed turn has prose and no code, so the prose decides."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import Any

from nightloop.providers.codex_account import NOWHERE
from nightloop.providers.installed import dig, objects
from nightloop.providers.stream import UNSTATED_RATE_WAIT, Stream, stated_delay
from nightloop.providers.turn import CallOutcome, Event, Kind, Usage
from nightloop.system.process import Result

_SIGN_IN = "Run `codex login`."
_FAILURES: list[tuple[str, Kind, str]] = [
    (
        r"out of credits|spend cap|Quota exceeded|upgrade to Plus|status 402",
        "needs_user",
        "Check your plan and billing.",
    ),
    (r"status 40[13]|(sign|log) in again|refresh token", "needs_user", _SIGN_IN),
    (r"Missing environment variable", "needs_user", "Export it."),
    (r"ran out of room|context_length_exceeded|status 413", "too_large", ""),
    (r"invalid_prompt|usage polic|flagged", "bad_output", ""),
    (r"^\{|status 40[04]|does not exist|not supported", "needs_user", "Check the model and Codex's config.toml."),
]
_RESET = re.compile(r"[Tt]ry again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)")
_ROLLOUT_TAIL = 100_000


class CodexStream(Stream):
    cli = "codex"
    sign_in = _SIGN_IN

    def __init__(self, cwd: Path, sessions: Path) -> None:
        super().__init__(cwd)
        self._sessions = sessions
        self._thread = ""
        self._commands_started: set[bool] = set()
        self._last: dict[str, Any] = {}

    def read(self, line: dict[str, Any]) -> Iterator[Event]:
        match line:
            case {"type": "thread.started", "thread_id": str(thread)}:
                self._thread = thread
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self.answer = text
            case {"type": "item.completed", "item": {"aggregated_output": str(output), "exit_code": code}}:
                self._commands_started.add(not code or not output.startswith("bwrap: "))
            case {"type": "turn.completed" | "turn.failed"}:
                self._last, self.finished = line, True
        if "type" in line:
            yield line

    def ending(self, result: Result) -> CallOutcome:
        if self._commands_started == {False}:  # the turn completes all the same
            advice = "Allow it to use user namespaces."
            return self.failure("needs_user", "its own sandbox cannot start, so it ran no command", advice)
        if self._last["type"] == "turn.completed":
            counts = self._last.get("usage") or {}
            usage = Usage(*(counts.get(f"{name}_tokens", 0) for name in ("input", "cached_input", "output")))
            return CallOutcome("answer", self.answer, usage=usage, quota_used=self._quota_used())
        message = str(dig(self._last, "error", "message"))
        if NOWHERE in message:  # it tried to refresh a token
            return self.failure("needs_user", "the service refused its token", _SIGN_IN)
        if "hit your usage limit" in message:
            return self.failure("limit", message, resets_at=_reset(message))
        for pattern, kind, advice in _FAILURES:
            if re.search(pattern, message):
                return self.failure(kind, message, advice)
        if re.search(r"status:? 429|rate limit exceeded", message):
            delay = stated_delay(message)
            resets_at = delay and time.time() + delay
            return self.failure("limit", message, resets_at=resets_at, retry_after=delay or UNSTATED_RATE_WAIT)
        return self.failure("transient", message)

    def cut_short(self, result: Result) -> CallOutcome:
        if "input_too_large" in result.stderr:
            return self.failure("too_large", "the prompt is over its limit of 1,048,576 characters")
        if re.search("--skip-git-repo-check|No prompt provided|Output schema file", result.stderr):
            return self.refused(result, "")
        return super().cut_short(result)

    def _quota_used(self) -> float | None:
        """`exec` does not print it, but the thread's own file has it."""
        used = []
        with suppress(OSError):
            for path in self._sessions.glob(f"{date.today():%Y/%m/%d}/rollout-*-{self._thread}.jsonl"):
                with path.open("rb") as file:
                    file.seek(max(path.stat().st_size - _ROLLOUT_TAIL, 0))
                    records = list(objects(file.read().decode(errors="replace")))
                for limits in filter(None, (dig(record, "payload", "rate_limits") for record in records)):
                    used = [dig(limits, window, "used_percent") for window in ("primary", "secondary")]
        return max((percent / 100 for percent in used if isinstance(percent, int | float)), default=None)


def _reset(message: str) -> float | None:
    """Codex writes it in the local time zone, with the seconds cut off, and without a date where that is today."""
    found = _RESET.search(message)
    if not found:
        return None
    day = f"{found[1]} {found[2]}" if found[1] else f"{date.today():%b %d %Y}"
    with suppress(ValueError):
        return datetime.strptime(f"{day} {found[3]}", "%b %d %Y %I:%M %p").timestamp() + 60
    return None
