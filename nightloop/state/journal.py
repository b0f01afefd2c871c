"""`current_transaction.json`: the open attempts, saved after each step so that any run can go on with them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from msgspec import Struct, field

from nightloop.model.attempt import Attempt, ClaimedAttempt, ExperimentAttempt, RunAttempt
from nightloop.state import json_files
from nightloop.state.project import Project


class PendingMove(Struct):
    """An update of the user's branch or files that has begun, and may not have finished."""

    kind: Literal["branch", "files"]
    branch: str
    old: str
    new: str
    token: str  # Marks the child processes of the process that began it.


class JournalState(Struct):
    next_id: int = field(name="next_loop", default=1)
    attempts: dict[int, RunAttempt | ClaimedAttempt | ExperimentAttempt] = field(name="records", default_factory=dict)
    moving: PendingMove | None = None
    check_awaits_green: bool = False  # The project check was red at the start, and gates from its first green.
    undecided_variables: list[str] = []  # The last run withheld them, although the project mentions them.

    def put(self, *attempts: Attempt) -> None:
        for attempt in attempts:
            assert isinstance(attempt, RunAttempt | ClaimedAttempt | ExperimentAttempt)
            self.attempts[attempt.id] = attempt


class Journal:
    def __init__(self, project: Project) -> None:
        self._project = project

    def read(self) -> JournalState:
        return json_files.load(self._project.journal_file, JournalState)

    def attempts(self) -> list[Attempt]:
        return list(self.read().attempts.values())

    def attempts_of[A: Attempt](self, kind: type[A]) -> list[A]:
        return [attempt for attempt in self.attempts() if isinstance(attempt, kind)]

    def attempt_at(self, task_id: str) -> Attempt | None:
        """A task has at most one open attempt."""
        return next((attempt for attempt in self.attempts() if attempt.task.id == task_id), None)

    @contextmanager
    def edit(self) -> Iterator[JournalState]:
        with self._project.lock():
            state = self.read()
            yield state
            self._project.write(self._project.journal_file, json_files.dump(state))

    def save(self, *attempts: Attempt) -> None:
        with self.edit() as state:
            state.put(*attempts)

    def close(self, attempt: Attempt) -> None:
        with self.edit() as state:
            state.attempts.pop(attempt.id, None)
            if state.moving and state.moving.new == attempt.commit:  # This was the last attempt of that move.
                state.moving = None
