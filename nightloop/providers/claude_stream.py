"""Reads `claude --output-format stream-json`. A failure can say "success" and exit 0, so `is_error` decides."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from nightloop.providers import events
from nightloop.providers.call_types import CallOutcome, Event, Kind, Usage
from nightloop.providers.installed import dig
from nightloop.providers.stream import UNSTATED_RATE_WAIT, JsonStream
from nightloop.system.process import Result

_SIGN_IN = "Run `claude auth login`."
# The kind of failure and the advice for it. A key is compared with the result's `terminal_reason`, its `stop_reason`,
# and the error class of the last message. The first key that matches is used.
_FAILURES: dict[str, tuple[Kind, str]] = {
    "prompt_too_long": ("too_large", ""),
    "refusal": ("bad_output", ""),
    "max_output_tokens": ("bad_output", ""),
    "structured_output_retry_exhausted": ("bad_output", ""),
    "max_turns": ("timeout", ""),
    "budget_exhausted": ("needs_user", "Raise the budget."),
    "authentication_failed": ("needs_user", _SIGN_IN),
    "billing_error": ("needs_user", "Check your plan and billing."),
    "model_not_found": ("needs_user", "Choose another with LOOP_CLAUDE_MODEL."),
    "invalid_request": ("needs_user", "Check the model and Claude Code's settings."),
}


class ClaudeStream(JsonStream):
    cli = "claude"
    sign_in = _SIGN_IN

    def __init__(self, cwd: Path) -> None:
        super().__init__(cwd)
        self._opened = False
        self._error = ""
        self._limits: dict[str, Any] = {}
        self._terminal_event: dict[str, Any] = {}

    def read(self, line: dict[str, Any]) -> Iterator[Event]:
        match line:
            case {"type": "system", "subtype": "init", "session_id": str(thread)} if not self._opened:
                self._opened = True
                yield from events.opening(thread)
            case {"type": "system", "subtype": "api_retry"}:
                tries = f"{line.get('attempt')}/{line.get('max_retries')}"
                yield {"type": "error", "message": f"Reconnecting... {tries} ({line.get('error')})"}
            case {"type": "rate_limit_event", "rate_limit_info": dict(limits)}:
                self._limits = limits
            case {"type": "assistant", "error": str(error)}:
                self._error = error
            case {"type": "assistant" | "user", "message": {"content": list(blocks)}, "parent_tool_use_id": None}:
                for block in blocks:
                    yield from self._read_block(line["type"], block)
            case {"type": "result"}:
                self._terminal_event, self.finished = line, True
                if "structured_output" in line:
                    yield self.text_item("agent_message", str(line.get("result")))

    def finished_outcome(self, result: Result) -> CallOutcome:
        names = ("input", "cache_creation_input", "cache_read_input", "output")
        fresh, written, cached, output = (dig(self._terminal_event, "usage", f"{name}_tokens") or 0 for name in names)
        windows = [self._limits, *(self._limits.get("unifiedWindows") or {}).values()]
        used = max((window["utilization"] for window in windows if "utilization" in window), default=None)
        return replace(self._classify(), usage=Usage(fresh + written + cached, cached, output), quota_used=used)

    def _classify(self) -> CallOutcome:
        event = self._terminal_event
        text = str(event.get("result") or "")
        # A turn can complete and still have `is_error` set, when a tool call was refused along the way.
        if not event.get("is_error") or event.get("terminal_reason") == "completed":
            return CallOutcome("answer", text)
        message = text or " ".join(map(str, event.get("errors") or ()))
        # Older versions give no `api_error`, and tell a spent window from a rate limit only in an earlier event.
        window_spent = event.get("api_error_status") == 429 and self._limits.get("status") == "rejected"
        if event.get("api_error") == "usage_limit_reached" or (window_spent and self._limits.get("resetsAt")):
            return self.failure("limit", message, resets_at=self._limits.get("resetsAt"))
        if event.get("api_error_status") == 429:
            return self.failure("limit", message, retry_after=UNSTATED_RATE_WAIT)
        signs = (event.get("terminal_reason"), event.get("stop_reason"), self._error)
        for sign, (kind, advice) in _FAILURES.items():
            if sign in signs:
                return self.failure(kind, message, advice)
        if not event.get("terminal_reason") and not event.get("num_turns"):
            return self.failure("needs_user", message, "Correct that and try again.")
        return self.failure("transient", message)

    def _read_block(self, speaker: str, block: Any) -> Iterator[Event]:
        match block:
            case {"type": "text", "text": str(text)} if speaker == "assistant":
                yield self.text_item("agent_message", text)
            case {"type": "thinking", "thinking": str(text)}:
                yield self.text_item("reasoning", text)
            case {"type": "tool_use", "id": str(key), "name": "Bash", "input": {"command": str(command)}}:
                yield self.start_command(key, command)
            case {
                "type": "tool_use",
                "id": str(key),
                "name": "Write" | "Edit" as name,
                "input": {"file_path": str(path)},
            }:
                yield self.start_edit(key, path, "add" if name == "Write" else "update")
            case {"type": "tool_use", "id": str(key), "name": str(name)} if name != "StructuredOutput":
                yield self.start_tool(key, name, block.get("input"))
            case {"type": "tool_result", "tool_use_id": str(key), "content": str() | list() as content}:
                text = content if isinstance(content, str) else "\n".join(dig(part, "text") or "" for part in content)
                ok = not block.get("is_error")
                exit_code = 0 if ok else None
                if not ok and (prefix := re.match(r"Exit code (\d+)\n?", text)):
                    exit_code, text = int(prefix[1]), text[prefix.end() :]
                yield from self.finish_item(key, ok, text, exit_code)
