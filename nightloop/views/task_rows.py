"""One row for each task, done or not, with its state and its attempts."""

from collections.abc import Collection, Iterator
from typing import Literal

from msgspec import Struct

from nightloop.backlog import Task
from nightloop.queries import attempt_matching, cost
from nightloop.queries.attempt_log import AttemptLog, LoggedAttempt
from nightloop.queries.cost import Cost
from nightloop.queries.readiness import Doubt, Readiness
from nightloop.state.project import Project
from nightloop.system.text import some


class TaskRow(Struct):
    task: Task
    state: Literal["pending", "running", "done", "blocked"]
    attempts: list[LoggedAttempt]
    waits_on: list[str] = []  # The dependencies that it cannot build on yet.
    held: str = ""  # Why its passed work has not been delivered.
    doubt: Doubt | None = None
    commit: str = ""  # The commit that holds its change now.
    other_branch: str = ""  # Where that commit is, if not on this branch.

    @property
    def landing(self) -> LoggedAttempt | None:
        last = self.attempts[-1] if self.attempts else None
        return last if last and last.passed and self.state == "done" else None

    @property
    def skipped(self) -> bool:
        return self.state == "blocked" and self.task.skipped and not self.doubt

    @property
    def label(self) -> str:
        """Its state, in the word that people see."""
        if self.skipped:
            return "skipped"
        return "held" if self.held else self.state

    @property
    def reason(self) -> str:
        if self.doubt:
            return self.doubt.reason
        if self.state == "blocked":
            return self.task.blocked_reason or self.task.failure_summary or "It is marked as blocked."
        if self.state == "done":
            return f"Its change is on {self.other_branch}, and not on this branch." if self.other_branch else ""
        if self.waits_on and not self.held:
            return f"It waits on task {some(self.waits_on)}."
        return self.held or self.task.failure_summary

    @property
    def open_notes(self) -> list[str]:
        """What the agents of a task that is blocked or waits for another attempt said for the owner."""
        attempts = () if self.state == "done" else self.attempts
        return list(dict.fromkeys(note for attempt in attempts for note in attempt.notes))

    @property
    def cost(self) -> Cost:
        return cost.of_attempts(self.attempts)


def task_rows(project: Project, log: AttemptLog, readiness: Readiness, running: Collection[str]) -> dict[str, TaskRow]:
    """By task id: the archived tasks, and then the backlog's. `running` holds the ids that are being worked on."""
    held = {attempt.task.id: attempt.held for attempt in readiness.open_attempts}
    rows = {}
    for task in (*_archived(log, readiness), *readiness.backlog.tasks.values()):
        row = rows[task.id] = TaskRow(task, task.state, attempt_matching.current(project, log, task))
        if task.id in readiness.doubts:
            row.state, row.doubt = "blocked", readiness.doubts[task.id]
        elif task.id in readiness.done:
            row.state = "done"
        elif task.state == "pending":
            row.state = "running" if task.id in running else "pending"
            row.waits_on, row.held = readiness.waits_on(task), held.get(task.id, "")
        if row.landing:
            location = readiness.location(row.landing)
            row.commit, row.other_branch = location.commit or row.landing.commit, location.branch
    return rows


def _archived(log: AttemptLog, readiness: Readiness) -> Iterator[Task]:
    backlog, archive = readiness.backlog, readiness.archive
    undone = {landing.task_id for landing in log.landings if landing.undone}
    for task in archive.tasks.values():
        if task.id not in backlog.tasks and (task.id in backlog.indexed or task.id not in undone):
            yield task
    for task_id in sorted(backlog.indexed - archive.tasks.keys() - backlog.tasks.keys()):  # Only the id is left.
        yield Task(task_id, log.by_task[task_id][-1].title if task_id in log.by_task else "", "done")
