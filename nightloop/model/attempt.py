"""An open attempt, as the journal stores it. Each mode has a subclass, which holds what that mode does differently."""

import time
from collections.abc import Callable
from typing import Any, ClassVar

from msgspec import Struct, field

from nightloop.backlog import Backlog, Task
from nightloop.model import steps
from nightloop.model.identity import TaskEdit, compare
from nightloop.model.outcome import Ending, Rejection, Verdict
from nightloop.model.route import RouteDetails
from nightloop.model.steps import Mode, Step


class OpenReview(Struct):
    """What a review that is not over has been paid for."""

    snapshot: str
    verdicts: list[Verdict] = []
    timed_out: str = ""  # How its critic ran out of time, if it did.


class Attempt(Struct, kw_only=True, eq=False, tag_field="owner"):
    mode: ClassVar[Mode]
    is_unattended: ClassVar[bool] = False  # Nobody is there to ask, so the runner decides what it can.
    in_backlog: ClassVar[bool] = True  # Its outcome is written to a task in the backlog.
    lands_on_newer_tip: ClassVar[bool] = True  # It may be replayed on commits that came after its base.
    ends_with_its_process: ClassVar[bool] = True  # Once that process is dead, nobody is editing its workspace.

    id: int = field(name="loop")  # Counts the project's attempts.
    key: str  # Names this attempt in its commit's Loop-Attempt trailer. Unlike `id`, it is unique across clones.
    task: Task  # As it read when the attempt began.
    number: int  # Counts the attempts at this task.
    branch: str
    finished: list[str] = []  # The ids of the steps that it has taken.

    # Making the change.
    base: str = ""  # The commit that it started from.
    first_base: str = field(name="since", default="")  # The base of the task's first attempt.
    plan: str = ""
    starts_clean: bool = False  # It does not go on from the last attempt's change.
    is_last_resort: bool = False  # Few attempts are left, so its workers use the fallback CLI, if there is one.
    sent_back: Rejection | None = None  # Why its critic had the implementer go on.
    workspace: str = ""  # The folder that holds edits which are not in the snapshot yet, if any.
    snapshot: str = ""  # The change so far, as a commit on `base`. Empty while nothing has changed.
    inherited: str = field(name="carried", default="")  # The snapshot that it took over from the last attempt.
    conflicts: list[str] = []  # The paths in which that conflicted with the base, for the implementer to resolve.
    last_words: str = ""  # The end of the implementer's reply. It is for the user, and no critic sees it.
    agent_notes: list[str] = []  # Its workers' `NOTE:` lines. Likewise.

    # Checking it.
    flags: list[str] = []
    verify_hints: list[str] = []  # The flags that could explain a failing verify.
    verify_writes: list[str] | None = None  # The paths that verify leaves behind on the base, once someone has asked.
    proof: str = ""  # How verify fails on the old code, if it does.
    size: dict[str, int] = {}
    message: str = ""  # For its commit.
    open_review: OpenReview | None = None
    review: str = ""  # The critic's reason for its PASS.
    summary: str = ""  # Its account of the change.
    unchecked: str = ""  # What it could not check.

    # Landing it.
    commit: str = ""
    parent: str = ""
    held: str = ""  # Why a commit that passed everything has not reached the branch yet.
    ending: Ending | None = None

    @property
    def labels(self) -> dict[str, Any]:
        """The fields that tie an event to this attempt."""
        return {"loop": self.id, "task_id": self.task.id}

    @property
    def full_labels(self) -> dict[str, Any]:
        """For the events that start, resume or end it."""
        return self.labels | {"task_name": self.task.title, "attempt": self.number, "owner": self.mode}

    @property
    def details(self) -> Struct | None:
        """What its mode adds to the event that ends it."""
        return None

    @property
    def is_live(self) -> bool:
        """Whether it still keeps others from its task."""
        return True

    def has_finished(self, step: Step) -> bool:
        return step.id in self.finished

    def mark_finished(self, *done: Step) -> None:
        self.finished += [step.id for step in done if step.id not in self.finished]

    def repeat(self, *again: Step) -> None:
        ids = {step.id for step in again}
        self.finished = [step_id for step_id in self.finished if step_id not in ids]

    def repeat_checks(self) -> None:
        """For when the change or the task is no longer the one that was checked."""
        self.repeat(*(step for step in steps.of(self.mode, first=steps.SNAPSHOT) if step is not steps.SNAPSHOT))

    def why_unwanted(self, read_backlog: Callable[[], Backlog]) -> str:
        """Why the user no longer wants this attempt. Empty if they still do."""
        return ""

    def follow_backlog(self, read_backlog: Callable[[], Backlog]) -> None:
        """Takes over the edits to its task that need no new attempt."""


class RunAttempt(Attempt, kw_only=True, tag=Mode.RUN.value):
    """An attempt that `run` drives."""

    mode = Mode.RUN
    is_unattended = True

    def why_unwanted(self, read_backlog: Callable[[], Backlog]) -> str:
        task = read_backlog().tasks.get(self.task.id)
        if not task or task.state != "pending":
            return "The task was removed, ticked or set aside meanwhile."
        if compare(self.task.text, task.text) not in (TaskEdit.NONE, TaskEdit.MINOR):
            return "The task was edited meanwhile."
        return ""

    def follow_backlog(self, read_backlog: Callable[[], Backlog]) -> None:
        task = read_backlog().tasks.get(self.task.id)
        if task and compare(self.task.text, task.text) is TaskEdit.MINOR:
            self.task = task
            self.repeat_checks()  # One letter can change a title's meaning, so the critic must see the new one.


class Claim(Struct):
    agent: str  # Its Codex thread, or the name that it gave.
    workspace_number: int = field(name="desk")
    lease_until: float
    question: str = ""


class ClaimedAttempt(Attempt, kw_only=True, tag=Mode.VISIBLE.value):
    """An attempt that the agent in the user's TUI has claimed."""

    mode = Mode.VISIBLE
    ends_with_its_process = False

    claim: Claim = field(name="extra")

    @property
    def details(self) -> Claim:
        return self.claim

    @property
    def is_live(self) -> bool:
        return bool(self.held) or self.claim.lease_until > time.time()

    def why_unwanted(self, read_backlog: Callable[[], Backlog]) -> str:
        # That agent can edit the backlog itself, so the task counts as it was claimed.
        task = read_backlog().tasks.get(self.task.id)
        return "The task was skipped meanwhile." if task and task.skipped else ""


class ExperimentAttempt(Attempt, kw_only=True, tag=Mode.EXPERIMENT.value):
    """An attempt at one route of an experiment."""

    mode = Mode.EXPERIMENT
    in_backlog = False
    lands_on_newer_tip = False  # Its gain was measured against its base, and says nothing about another tree.

    route: RouteDetails = field(name="extra")

    @property
    def details(self) -> RouteDetails:
        return self.route
