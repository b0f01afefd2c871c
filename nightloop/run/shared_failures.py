"""Notices when tasks fail for a cause that they share, such as a database that is down, and refunds those failures."""

from nightloop.agents.stop_signal import StopSignal
from nightloop.backlog import Backlog
from nightloop.checks.result import without_timings
from nightloop.model.attempt import Attempt
from nightloop.model.events import EventName
from nightloop.model.exceptions import StopRun
from nightloop.model.outcome import Ending, Outcome
from nightloop.state import task_history
from nightloop.state.event_log import EventLog
from nightloop.state.project import Project
from nightloop.system.machine_failures import outside_cause
from nightloop.system.text import one_line, some

_TASKS_THAT_STOP_A_RUN = 3

FailCounts = list[int]  # A task's fail count after each of its failures for one cause.


class SharedFailures:
    def __init__(self, project: Project, events: EventLog, stop: StopSignal, max_attempts: int) -> None:
        self.set_aside: dict[str, str] = {}  # By task id: why this run tries it no more.
        self._project, self._events, self._stop, self._max_attempts = project, events, stop, max_attempts
        self._since_last_pass: dict[str, dict[str, FailCounts]] = {}  # By cause, then by task id.
        self._errors_since_last_pass: dict[str, dict[str, int]] = {}  # By error, then by task id: its fail count.
        # By cause and task id. Another task's pass does not disprove a cause that we recognise, so these are kept.
        self._recognised: dict[tuple[str, str], FailCounts] = {}

    def note(self, attempt: Attempt, ending: Ending) -> None:
        """Call it with the project locked. It stops the run when task after task fails for one reason."""
        task_id = attempt.task.id
        if ending.outcome is Outcome.PASS:
            self._since_last_pass.clear()
            self._errors_since_last_pass.clear()
        if not ending.outcome.is_retried:  # The task is done or waits for the user, and a refund would reopen it.
            for tasks in self._since_last_pass.values():
                tasks.pop(task_id, None)
        if ending.outcome is Outcome.ERROR and attempt.in_backlog:
            self._note_error(attempt, ending)
        if ending.outcome is not Outcome.FAIL or not ending.output.strip() or not attempt.in_backlog:
            return
        recognised = outside_cause(ending.output)
        tasks = self._since_last_pass.setdefault(recognised or without_timings(ending.output), {})
        earlier = self._recognised.setdefault((recognised, task_id), []) if recognised else []
        tasks.setdefault(task_id, earlier).append(ending.fail_count)
        # One failure proves little, since the repair may cure it.
        stuck = [id for id, counts in tasks.items() if len(counts) > 1 or counts[0] >= self._max_attempts]
        cause = recognised or one_line(ending.output[-200:])
        if len(stuck) >= _TASKS_THAT_STOP_A_RUN:
            self._refund(tasks, cause)
            self._stop.set(self.reason_to_stop())
        elif recognised and task_id in stuck:
            self._refund({task_id: tasks[task_id]}, cause)

    def _note_error(self, attempt: Attempt, ending: Ending) -> None:
        """Only a task's first error is forgiven. Otherwise tasks with errors of their own would stop every run."""
        rejections = task_history.of(self._project, attempt.task).rejections
        if sum(rejection.outcome is Outcome.ERROR for rejection in rejections) > 1:
            return
        tasks = self._errors_since_last_pass.setdefault(ending.output, {})
        tasks[attempt.task.id] = ending.fail_count
        if len(tasks) >= _TASKS_THAT_STOP_A_RUN:
            self._reopen(tasks, f"each met the same error. {one_line(ending.reason).rstrip('.')}")
            self._stop.set(self.reason_to_stop())

    def reason_to_stop(self) -> StopRun:
        causes = "; ".join(dict.fromkeys(self.set_aside.values()))
        return StopRun(
            f"No failure is charged to task {some([*self.set_aside])}, since {causes}. Fix that and run again."
        )

    def _refund(self, tasks: dict[str, FailCounts], cause: str) -> None:
        self._reopen({task_id: counts[0] - 1 for task_id, counts in tasks.items()}, cause)

    def _reopen(self, tasks: dict[str, int], cause: str) -> None:
        """`tasks` gives the number of failures that were each task's own."""

        def refund(backlog: Backlog) -> Backlog:
            for task_id, own_failures in tasks.items():
                if task_id in backlog.tasks and not backlog.tasks[task_id].skipped:
                    backlog = backlog.reopen(task_id)
                    if own_failures:
                        backlog = backlog.fail(task_id, own_failures, cause)
            return backlog

        self.set_aside |= dict.fromkeys(tasks, cause)
        self._project.edit_backlog(refund)
        self._events.emit(EventName.REFUND, tasks=list(tasks), reason=cause)
