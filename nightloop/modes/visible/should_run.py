"""Whether an agent may work now, and on what. It only reads, so it is instant and works in the TUI's sandbox."""

import time
from datetime import date
from enum import StrEnum, auto
from typing import NamedTuple

from nightloop.agents.limits import clock
from nightloop.backlog import lint
from nightloop.backlog.scope import overlap
from nightloop.backlog.task import Task
from nightloop.errors import UserError, command
from nightloop.model.attempt import Attempt, ClaimedAttempt
from nightloop.model.events import time_of
from nightloop.model.steps import Mode
from nightloop.modes.visible import sealed_state
from nightloop.queries.readiness import Readiness, TaskTracker
from nightloop.state import control
from nightloop.state.journal import Journal
from nightloop.state.project import Project
from nightloop.system.text import one_line, some


class Reason(StrEnum):
    READY = auto()
    DECISION = auto()
    LIMIT = auto()
    BUDGET = auto()
    PAUSED = auto()
    NOTHING_RUNNABLE = auto()
    DONE = auto()


class ShouldRun(NamedTuple):
    reason: Reason
    detail: str
    task: Task | None = None  # Set when the answer is yes.

    def __str__(self) -> str:
        return f"yes: {self.detail}" if self.task else f"no ({self.reason}): {self.detail}"


class WorkAvailable:
    def __init__(
        self, project: Project, agent: str, readiness: Readiness | None = None, *, after_release: bool = False
    ) -> None:
        """`after_release` says that expired claims were just released. One that is left is being made or submitted."""
        self._project = project
        self.backlog = project.backlog()
        self.readiness = readiness or TaskTracker(project).readiness()
        self._open = [attempt for attempt in self.readiness.open_attempts if after_release or attempt.is_live]
        self.claims = [attempt for attempt in self._open if isinstance(attempt, ClaimedAttempt)]
        self.own_claims = [it for it in self.claims if agent and it.claim.agent == agent and not it.held]
        self.slots = project.settings().daily_slots
        landed_here = [landing for landing in self.readiness.log.landings if landing.mode is Mode.VISIBLE]
        self.slots_spent = sum(date.fromtimestamp(time_of(landing.end)) == date.today() for landing in landed_here)
        self._sealed = sealed_state.read(project)
        self._ready = self.readiness.ready()

    def reply(self, wanted: str = "") -> ShouldRun:
        """For the task with the id `wanted`, or else for the best one."""
        if refusal := self._refusal_of_all_work():
            return refusal
        for attempt in self.own_claims:
            if wanted in ("", attempt.task.id):
                if missing := self.readiness.waits_on(attempt.task):
                    return ShouldRun(Reason.DECISION, lost_dependency(attempt.task, missing))
                return ShouldRun(
                    Reason.READY, f"{_name(attempt.task)} is claimed by you, and not submitted.", attempt.task
                )
        if wanted in self.readiness.doubts:
            return _waits_for_the_user(wanted, self.readiness.doubts[wanted].reason)
        refusals = []
        for task in [self.backlog.task(wanted)] if wanted else self._ready:
            if not (refusal := self._refusal_of(task)):
                return self._within_budget(task)
            refusals.append(refusal)
        return refusals[0] if refusals else self._why_nothing_is_ready()

    def unaccepted_edit(self) -> str:
        """What to tell the user about an edit that they have yet to confirm, if there is one."""
        changes = (self._sealed.changed_setup(self._project), *map(self._sealed.changed_rules, self._ready))
        return next(filter(None, changes), "")

    def _refusal_of_all_work(self) -> ShouldRun | None:
        controls = control.read(self._project)
        if controls.paused:
            return ShouldRun(Reason.PAUSED, f"The user paused the project. `{command('resume')}` sets it going.")
        for cli, until in controls.limits.items():
            if until > time.time():
                return ShouldRun(Reason.LIMIT, f"{cli} is at its usage limit until {clock(until)}.")
        if problems := lint(self.backlog):
            return ShouldRun(Reason.DECISION, f"The user has to fix backlog.md, {problems[0]}")
        changed = self._sealed.changed_setup(self._project)
        return ShouldRun(Reason.DECISION, changed) if changed else None

    def _refusal_of(self, task: Task) -> ShouldRun | None:
        if task.state == "blocked":
            return _waits_for_the_user(task.id, task.blocked_reason)
        for attempt in self._open:
            if attempt.task.id == task.id:
                return ShouldRun(Reason.NOTHING_RUNNABLE, f"Task {task.id} is {_holder(attempt)}.")
            if not attempt.held and overlap(task.files, attempt.task.files):
                detail = f"Task {task.id} shares Files with task {attempt.task.id}, which is {_holder(attempt)}."
                return ShouldRun(Reason.NOTHING_RUNNABLE, detail)
        if task not in self._ready:
            missing = self.readiness.waits_on(task)
            why = f"waits on task {some(missing)}" if missing else "is done"
            return ShouldRun(Reason.NOTHING_RUNNABLE, f"Task {task.id} {why}.")
        changed = self._sealed.changed_rules(task)
        return ShouldRun(Reason.DECISION, changed) if changed else None

    def _within_budget(self, task: Task) -> ShouldRun:
        left = self.slots - self.slots_spent
        if left <= 0:
            return ShouldRun(Reason.BUDGET, f"Today's {self.slots} work slots are spent (LOOP_DAILY_SLOTS).")
        if left <= len(self.claims):
            return ShouldRun(Reason.BUDGET, "Open claims may spend the rest of today's work slots (LOOP_DAILY_SLOTS).")
        return ShouldRun(
            Reason.READY, f"{_name(task)} is ready, and {left} of today's {self.slots} slots are left.", task
        )

    def _why_nothing_is_ready(self) -> ShouldRun:
        for attempt in self._open:
            if attempt.held:
                return ShouldRun(Reason.DECISION, f"Task {attempt.task.id}: {attempt.held}")
        for task_id, doubt in self.readiness.doubts.items():
            return _waits_for_the_user(task_id, doubt.reason)
        unfinished = self.readiness.unfinished()
        for task in map(self.backlog.task, unfinished):
            if task.state == "blocked":
                return _waits_for_the_user(task.id, task.blocked_reason)
        if unfinished:
            detail = f"Task {some(unfinished)} waits on a task that the user skipped, or that is on another branch."
            return ShouldRun(Reason.DECISION, detail)
        return ShouldRun(Reason.DONE, "Nothing is runnable: no task is left.")


def find_claim(project: Project, task_id: str, agent: str) -> ClaimedAttempt | None:
    """The claim that a command means: the named one, or the agent's own, or the only one."""
    claims = Journal(project).attempts_of(ClaimedAttempt)
    if task_id:
        return next((attempt for attempt in claims if attempt.task.id == task_id), None)
    own = [attempt for attempt in claims if not agent or attempt.claim.agent == agent]
    found = [attempt for attempt in own if attempt.is_live and not attempt.held] or own
    if len(found) > 1:
        raise UserError(f"Tasks {some([attempt.task.id for attempt in found])} are claimed. Name the one you mean.")
    return found[0] if found else None


def lost_dependency(claimed: Task, missing: list[str]) -> str:
    return (
        f"Task {claimed.id} cannot land, since task {some(missing)} is no longer done. "
        f"The user has to settle that: `{command('status')}`."
    )


def _waits_for_the_user(task_id: str, reason: str) -> ShouldRun:
    return ShouldRun(Reason.DECISION, f"Task {task_id} waits for the user: {one_line(reason)}")


def _holder(attempt: Attempt) -> str:
    if not isinstance(attempt, ClaimedAttempt):
        return "open in a headless run"
    by = f" by agent {one_line(attempt.claim.agent, 60)}" if attempt.claim.agent else ""
    return f"claimed{by} until {clock(attempt.claim.lease_until)}"


def _name(task: Task) -> str:
    return f"Task {task.id} ({one_line(task.title, 80)})"
