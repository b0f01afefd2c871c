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
        self._answered: set[str] = set()

    def expect(self, models: Iterable[str]) -> None:
        """`models` are the names that the user is shown. Until this is called, nothing is said."""
        with self._lock:
            expected = list(dict.fromkeys(models))
            self._awaited = [model for model in expected if model not in self._answered]
            if self._awaited != expected:
                self._announce()

    def note(self, model: str) -> None:
        with self._lock:
            self._answered.add(model)
            if model in self._awaited:
                self._awaited.remove(model)
                self._announce()

    def _announce(self) -> None:
        if self._awaited:
            self._events.notice(f"A model is answering. Yet to answer: {', '.join(self._awaited)}.")
        else:
            self._events.notice("Every stage has a model that answers: it is safe to walk away.")
