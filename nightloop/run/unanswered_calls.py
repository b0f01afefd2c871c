"""Keeps track of attempts whose agent gave no usable answer, and decides when to try them again."""

import time
from collections import Counter

from nightloop.agents.limits import back_off, clock
from nightloop.model.exceptions import NoAnswer
from nightloop.state import control
from nightloop.state.event_log import EventLog
from nightloop.state.project import Project
from nightloop.state.settings import Settings
from nightloop.system import process

_TASKS_THAT_SHOW_AN_OUTAGE = 3  # In a row, with no answer to any task in between.
_MOST_WAITS = 8


class UnansweredCalls:
    def __init__(self, project: Project, settings: Settings, events: EventLog) -> None:
        self.errors: dict[int, NoAnswer] = {}  # By attempt id. These are not tried again for now.
        self._project, self._settings, self._events = project, settings, events
        self._times_unanswered: Counter[int] = Counter()
        self._in_a_row = 0
        self._answers_seen = 0
        self._waits = 0

    @property
    def show_an_outage(self) -> bool:
        return self._in_a_row >= _TASKS_THAT_SHOW_AN_OUTAGE

    def note_answers(self, total: int) -> None:
        """Once the agent answers any task, the attempts that it failed only once get another try."""
        if total != self._answers_seen:
            self._answers_seen, self._in_a_row = total, 0
            self.errors = {id: error for id, error in self.errors.items() if self._times_unanswered[id] > 1}

    def note_no_answer(self, attempt_id: int, error: NoAnswer) -> None:
        self.errors[attempt_id] = error
        self._times_unanswered[attempt_id] += 1
        self._in_a_row += 1

    def note_attempt_finished(self) -> None:
        self._waits = 0

    def wait_out(self) -> bool:
        """With --wait, sleeps as for a usage limit, longer each time. Returns False if the run should give up."""
        if not (self.errors and self._settings.wait and self._waits < _MOST_WAITS):
            return False
        until = time.time() + back_off(self._settings, self._waits)
        self._events.notice(f"The agent gives no usable answer. Trying again at {clock(until)}.")
        while time.time() < until and not control.read(self._project).stop:
            process.sleep(min(until - time.time(), 1))
        self._waits += 1
        self.errors, self._in_a_row = {}, 0
        return True
