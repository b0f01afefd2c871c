"""Follows the commands that an agent runs, to tell what a call that timed out was waiting for."""

import time
from dataclasses import replace

from nightloop.providers import events
from nightloop.providers.call_types import CallOutcome, Event


class CommandWatch:
    def __init__(self) -> None:
        self._running: dict[str, str] = {}
        self._last, self._last_at = "", 0.0

    def note(self, event: Event) -> None:
        item = event.get("item") or {}
        if item.get("type") != "command_execution":
            return
        self._last, self._last_at = events.activity(event) or self._last, time.monotonic()
        if event["type"] == "item.completed":
            self._running.pop(item.get("id", ""), None)
        else:
            self._running.setdefault(item.get("id", ""), self._last)

    def explain(self, timeout: CallOutcome, limit: float) -> CallOutcome:
        """The service is at fault if no command has run in the second half of the time that was allowed."""
        if not (self._running or (self._last and time.monotonic() - self._last_at < limit / 2)):
            return replace(timeout, held_up_by="service")
        doing = next(iter(self._running.values()), self._last)
        return replace(timeout, held_up_by="commands", text=f"{timeout.text} It was {doing}")
