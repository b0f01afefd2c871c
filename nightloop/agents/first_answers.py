"""Tells the user when it is safe to walk away: once every model of the run has begun to answer.

A bad key or model name passes the preflight, and only a real call finds it out.
"""

import threading
from collections.abc import Iterable

from nightloop.state.event_log import EventLog


class FirstAnswers:
    def __init__(self, events: EventLog) -> None:
        self._events = events
        self._lock = threading.Lock()
        self._awaited: list[str] = []

    def expect(self, models: Iterable[str]) -> None:
        """`models` are the names that the user is shown. Until this is called, nothing is said."""
        self._awaited = list(dict.fromkeys(models))

    def note(self, model: str) -> None:
        with self._lock:
            if model not in self._awaited:
                return
            self._awaited.remove(model)
            if self._awaited:
                self._events.notice(f"A model is answering. Yet to answer: {', '.join(self._awaited)}.")
            else:
                self._events.notice("Every stage has a model that answers: it is safe to walk away.")
