"""Which entries of the agents' logs belong to a task, and whether more can come."""

from nightloop.errors import UserError, command
from nightloop.model.events import time_of
from nightloop.queries import attempt_matching
from nightloop.queries.attempt_log import AttemptLog, LoggedAttempt
from nightloop.state import agent_logs, run_lock
from nightloop.state.agent_logs import LogEntry, LogReader
from nightloop.state.journal import Journal
from nightloop.state.project import Project

Happening = LogEntry | LoggedAttempt  # An attempt stands for its ending.


class LogFeed:
    """With no `task_id`, it has every task and the stages that belong to none."""

    def __init__(self, project: Project, task_id: str, number: int | None, stage: str | None) -> None:
        self._project, self._task_id, self._number, self._stage = project, task_id, number, stage
        self._log, self._reader = AttemptLog(project), LogReader(project)
        self._logged: set[tuple[str, int]] = set()  # The task and number of each attempt that has had an entry.
        self._ended: set[int] = set()

    def require_task(self) -> None:
        backlog, task_id = self._project.backlog_or_empty(), self._task_id
        if not (task_id in backlog.tasks or task_id in backlog.indexed or task_id in self._log.refresh().by_task):
            raise UserError(f"There is no task {task_id}. `{command('status')}` lists them.")

    def attempts(self) -> list[LoggedAttempt]:
        log = self._log.refresh()
        found = attempt_matching.ever(self._project, log, self._task_id) if self._task_id else log.attempts.values()
        return [attempt for attempt in found if self._number in (None, attempt.number)]

    def read_on(self) -> list[Happening]:
        """What is new since the last call, oldest first."""
        attempts = self.attempts()  # First, so that no ending comes before the last words of its attempt.
        entries = self._reader.read_on({str(attempt.id) for attempt in attempts} if self._task_id else None)
        new: list[Happening] = [entry for entry in entries if self._stage in (None, entry.stage)]
        self._logged.update((entry.task_id, entry.attempt) for entry in new if isinstance(entry, LogEntry))
        ended = [attempt for attempt in attempts if attempt.end and attempt.id not in self._ended]
        self._ended.update(attempt.id for attempt in ended)
        new += [attempt for attempt in ended if (attempt.task_id, attempt.number) in self._logged]
        return sorted(new, key=time_at)

    def is_live(self) -> bool:
        return bool(run_lock.holder(self._project.state)) or agent_logs.has_writer(self._project)

    def is_settled(self) -> bool:
        """Whether the task, or the attempt that was asked for, will see no more work until the user acts."""
        if not self._task_id:
            return False
        if self._number and (attempts := self.attempts()):
            return bool(attempts[-1].end)
        task = self._project.backlog_or_empty().tasks.get(self._task_id)
        return not ((task and task.state == "pending") or Journal(self._project).attempt_at(self._task_id))


def time_at(happening: Happening) -> float:
    return happening.time if isinstance(happening, LogEntry) else time_of(happening.end)
