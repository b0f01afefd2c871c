"""The events, folded into runs and attempts. Other queries and the views read the past from here."""

import os
import threading
from contextlib import suppress

import msgspec

from nightloop.model.events import Event, EventName, RunStatus, time_of
from nightloop.model.identity import same_title
from nightloop.model.last_look import LastLook
from nightloop.model.outcome import Outcome
from nightloop.model.steps import Mode
from nightloop.state import event_log
from nightloop.state.project import Project

_PROGRESS = {
    EventName.TASK_SELECTED,
    EventName.TASK_RESUMED,
    EventName.STAGE_START,
    EventName.NO_ANSWER,
}
REMARKS = ("summary", "review", "unchecked", "proof")
_NIGHT_GAP = 8 * 3600
NIGHT_LENGTH = 24 * 3600
# Events of format version 1 may lack `about_tasks`. Then only the start of the reason tells.
_REASONS_ABOUT_TASKS = ("Tasks that need you", "backlog.md")


class LoggedRun:
    def __init__(self, start: Event) -> None:
        self.id: str = start.get("run", "")
        self.branch: str = start.get("branch", "")
        self.start = start
        self.end: Event = {}  # Empty while it runs, and if it was killed.

    @property
    def failed(self) -> bool:
        """Whether something stopped it early, as opposed to its running out of tasks that it could work on."""
        if self.end.get("status") != RunStatus.NEEDS_USER:
            return False
        return not self.end.get("about_tasks", self.end.get("reason", "").startswith(_REASONS_ABOUT_TASKS))


class LoggedAttempt:
    def __init__(self, first: Event) -> None:
        self.id: int = first["loop"]
        self.task_id: str = first.get("task_id", "")
        self.title: str = first.get("task_name", "")
        self.number: int = first.get("attempt", 1)
        self.mode = Mode(first.get("owner", Mode.RUN))
        self.first = self.last = first
        self.stages: list[Event] = []  # Their closing events.
        self.applied: list[Event] = []  # The proposals that the runner carried out for it.
        self.end: Event = {}  # Empty while it is open.
        self.outcome: Outcome | None = None
        self.undone = False  # It landed, and the user has since taken it back or confirmed that it is gone.
        self.waived = False  # It is on another branch, and the user has said to go on without it.
        self.superseded = False  # A decision of the user's has made it, and the attempts before it, history.
        self.stages_before_retry = 0  # A `retry` renews the token budget, so these stages no longer count against it.

    @property
    def passed(self) -> bool:
        return self.outcome is Outcome.PASS

    @property
    def key(self) -> str:
        return str(self.end.get("key", ""))

    @property
    def commit(self) -> str:
        """As it landed. Empty for work that went into the working tree, uncommitted."""
        return "" if self.end.get("uncommitted") else str(self.end.get("commit_hash", ""))

    @property
    def branch(self) -> str:
        return str(self.end.get("branch", ""))

    @property
    def ended_at(self) -> str:
        return str(self.end.get("stage", ""))

    @property
    def flags(self) -> list[str]:
        return list(self.end.get("flags", ()))

    @property
    def notes(self) -> list[str]:
        """What its agents said for the owner."""
        return list(self.end.get("notes", ()))

    @property
    def remarks(self) -> dict[str, str]:
        """What its critic said of the change, and what its new tests did on the old code, by the event's fields."""
        return {name: self.end[name] for name in REMARKS if name in self.end}


class AttemptLog:
    def __init__(self, project: Project, *, stage_starts: bool = False) -> None:
        """Only a view of what is running now needs the `stage_starts`, which are almost half of all events."""
        self._project = project
        self._wanted = None if stage_starts else lambda line: b'"event": "stage_start"' not in line
        self._reading = threading.Lock()
        self._clear()

    def _clear(self) -> None:
        self.runs: dict[str, LoggedRun] = {}
        self.attempts: dict[int, LoggedAttempt] = {}  # By id, oldest first.
        self.landings: list[LoggedAttempt] = []  # In the order in which they landed.
        self.by_task: dict[str, list[LoggedAttempt]] = {}  # The attempts at the last task that had each id.
        self.loose_stages: list[Event] = []  # Stages of no attempt, such as the setup agent's.
        self.other_events: list[Event] = []  # Limits, notices and the user's decisions.
        self.last_looks: dict[str, LastLook] = {}  # By the tip that each looked at, oldest first.
        self.reopened: dict[str, LoggedAttempt] = {}  # By task id: the undone landing of a task that is not done since.
        self.unfinished_undos: set[str] = set()  # Task ids.
        self._inode = self._offset = 0

    def refresh(self) -> AttemptLog:
        """Folds in the events that any process has added since the last call."""
        with self._reading, suppress(FileNotFoundError), self._project.events_file.open("rb") as file:
            status = os.fstat(file.fileno())
            if status.st_ino != self._inode or status.st_size < self._offset:  # The file was replaced.
                self._clear()
            file.seek(self._offset)
            for event in event_log.read_on(file, self._wanted):
                self._fold(event)
            self._inode, self._offset = status.st_ino, file.tell()
        return self

    @property
    def last_run(self) -> LoggedRun | None:
        return next(reversed(self.runs.values()), None)

    def current_attempts(self, task_id: str) -> list[LoggedAttempt]:
        """Those that the task's present state comes from: not the ones before an `undo`, for example."""
        attempts = self.by_task.get(task_id, [])
        start = max((position + 1 for position, attempt in enumerate(attempts) if attempt.superseded), default=0)
        return attempts[start:]

    def landing(self, task_id: str) -> LoggedAttempt | None:
        """The attempt that finished the task with this id, unless the user has reopened the task since."""
        attempts = self.by_task.get(task_id)
        return attempts[-1] if attempts and attempts[-1].passed and not attempts[-1].superseded else None

    def night(self) -> tuple[list[LoggedAttempt], list[Event]]:
        """The last night's attempts, and the stages of no attempt since the night before it.

        A night is the last run that made attempts, and the runs shortly before it, such as one that hit a limit.
        """
        attempts = sorted(self.attempts.values(), key=lambda attempt: attempt.last["timestamp"])
        for position in reversed(range(1, len(attempts))):
            earlier, later = attempts[position - 1].last, attempts[position].last
            if earlier.get("run") == later.get("run"):
                continue
            run = self.runs.get(later.get("run", ""))
            began = time_of(run.start if run else later)
            if time_of(earlier) < max(began - _NIGHT_GAP, time_of(attempts[-1].last) - NIGHT_LENGTH):
                loose = [stage for stage in self.loose_stages if stage["timestamp"] > earlier["timestamp"]]
                return attempts[position:], loose
        return attempts, self.loose_stages

    def _fold(self, event: Event) -> None:
        name = event["event"]
        attempt = self.attempts.get(event.get("loop", 0))
        if name == EventName.STAGE_END:
            (attempt.stages if attempt else self.loose_stages).append(event)
            if attempt and not attempt.end:
                attempt.last = event
        elif name in _PROGRESS:
            if name == EventName.TASK_SELECTED:
                self._open(event)
            elif attempt and not attempt.end:
                attempt.last = event
        elif name == EventName.ATTEMPT_END:
            self._close(attempt or self._open(event), event)
        elif name == EventName.RUN_START:
            self.runs[event.get("run", "")] = LoggedRun(event)
        elif name == EventName.RUN_COMPLETE and event.get("run") in self.runs:
            self.runs[event["run"]].end = event
        elif name == EventName.APPLIED and attempt:
            attempt.applied.append(event)
        elif name == EventName.LAST_LOOK:
            self.last_looks[event["look"]["tip"]] = msgspec.convert(event["look"], LastLook)
        elif name == EventName.ROUTE and attempt:  # An experiment's route has no name until its planner has answered.
            attempt.title = event["text"]
        else:
            self.other_events.append(event)
            self._fold_decision(name, event, attempt)

    def _open(self, event: Event) -> LoggedAttempt:
        attempt = self.attempts[event["loop"]] = LoggedAttempt(event)
        self.unfinished_undos.discard(attempt.task_id)
        earlier = self.by_task.get(attempt.task_id)
        if earlier and _continues(earlier[-1], attempt):
            earlier.append(attempt)
        else:
            self.by_task[attempt.task_id] = [attempt]
            self.reopened.pop(attempt.task_id, None)
        return attempt

    def _close(self, attempt: LoggedAttempt, event: Event) -> None:
        attempt.end = attempt.last = event
        attempt.outcome = Outcome(event["outcome"])
        attempt.title = event.get("task_name", attempt.title)
        if attempt.passed:
            self.landings.append(attempt)
            self.reopened.pop(attempt.task_id, None)

    def _fold_decision(self, name: str, event: Event, named: LoggedAttempt | None) -> None:
        """`named` is the attempt that the event names, if any."""
        attempts = self.by_task.get(event.get("task_id", ""))
        if not attempts:
            return
        last = attempts[-1]
        if name == EventName.UNDO_START:
            self.unfinished_undos.add(last.task_id)
        elif name == EventName.UNDO:
            self.unfinished_undos.discard(last.task_id)
        elif name == EventName.RETRY:
            for attempt in attempts:
                attempt.stages_before_retry = len(attempt.stages)
        if named and named.passed:
            named.superseded = True
            named.undone = name != EventName.UNDO_START
            if named.undone:
                self.reopened[last.task_id] = named
        accepted = event.get("what") if name == EventName.ACCEPT else ""
        if accepted == "done":
            self.reopened.pop(last.task_id, None)
        elif accepted == "elsewhere":
            last.waived = True
        reopens = name in (EventName.RETRY, EventName.SKIP) and last.passed
        if reopens or accepted == "done":
            last.superseded = True


def _continues(earlier: LoggedAttempt, later: LoggedAttempt) -> bool:
    """Whether two attempts under one id are at the same task."""
    if later.number > 1:  # The runner numbered it on from the task's history, so it took them for the same task.
        return not earlier.passed or earlier.superseded
    # Numbering also starts again after an undo, and after an attempt that was dropped without an outcome.
    return (earlier.superseded or not earlier.end) and same_title(earlier.title, later.title)
