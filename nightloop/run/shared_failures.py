"""Finds out whether a task's failures are its own, and refunds those that are not.

What a failure says only chooses the test. Nothing is refunded or stopped until a command has been run to show it.
"""

from itertools import takewhile
from typing import NamedTuple

from nightloop.backlog import Backlog, Task
from nightloop.checks import needed_files
from nightloop.checks.result import CheckResult, failure, without_timings
from nightloop.model import steps
from nightloop.model.attempt import Attempt
from nightloop.model.events import EventName
from nightloop.model.exceptions import StopRun
from nightloop.model.outcome import Ending, Outcome
from nightloop.run.runtime import Runtime
from nightloop.state import task_history
from nightloop.state.tamper_guard import StateChanged
from nightloop.system.git import GitError
from nightloop.system.machine_failures import outside_cause
from nightloop.system.text import one_line, some
from nightloop.system.workspace import Workspace, worktreeinclude
from nightloop.system.workspace.dependencies import SetupFailed

_TASKS_THAT_SHOW_A_PATTERN = 3
_FAILURES_THAT_SHOW_A_PATTERN = 2  # One proves little, since the repair may cure it.
_COMMAND_NOT_FOUND = 127  # The shell's exit code.


class _Streak(NamedTuple):
    """A task's latest failures, which were all alike."""

    sign: str
    own_failures: int  # Its fail count before them.
    is_regardless_of_change: bool = False


def has_had_its_turn(task: Task) -> bool:
    """Such a task goes after the others, so that hard tasks cannot use up a night in which easy ones would land."""
    return task.fail_count >= _FAILURES_THAT_SHOW_A_PATTERN


class SharedFailures:
    def __init__(self, runtime: Runtime) -> None:
        self.set_aside: dict[str, str] = {}  # By task id: why this run tries it no more.
        self._runtime, self._project = runtime, runtime.project
        self._last_passed: Attempt | None = None
        self._streaks: dict[str, _Streak] = {}  # By task id.
        self._errors_since_last_pass: dict[str, dict[str, int]] = {}  # By error, then by task id: its fail count.

    def examine(self, attempt: Attempt) -> None:
        """Call it in the attempt's thread, once that has ended or is held. It may run the project's commands."""
        ending = attempt.ending
        with self._project.lock():
            self._streaks.pop(attempt.task.id, None)
            if not ending or ending.outcome is Outcome.PASS:
                self._last_passed = attempt
                self._errors_since_last_pass.clear()
                return
            if ending.outcome is Outcome.ERROR:
                self._note_error(attempt, ending)
            if ending.outcome is not Outcome.FAIL or not ending.output.strip():
                return
            streak = self._streaks[attempt.task.id] = self._streak(attempt.task, ending)
        is_repeat = ending.fail_count - streak.own_failures >= _FAILURES_THAT_SHOW_A_PATTERN
        if not (is_repeat or self._is_last_chance(ending)):
            return
        if ending.stage == steps.VERIFY.stage:
            try:
                with self._runtime.pool.take() as workspace:
                    if not self._stop_if_the_machine_broke(ending, streak, workspace):
                        self._examine_verify(attempt, ending, streak, workspace)
            except (GitError, OSError, SetupFailed, StateChanged) as error:  # That shows nothing, so the charge stands.
                self._runtime.events.notice(f"Could not test why task {attempt.task.id} fails: {one_line(str(error))}")
        elif ending.stage in (steps.PLAN.stage, steps.IMPLEMENT.stage):  # The agent timed out.
            self._refund_if_all_fail_alike(attempt.task.id, streak)

    def reason_to_stop(self) -> StopRun:
        causes = "; ".join(dict.fromkeys(self.set_aside.values()))
        return StopRun(
            f"No failure is charged to task {some([*self.set_aside])}, since {causes}. Fix that and run again."
        )

    def _streak(self, task: Task, ending: Ending) -> _Streak:
        sign = _sign(ending.output)
        charged = [it for it in task_history.of(self._project, task).rejections if it.outcome is Outcome.FAIL]
        alike = list(takewhile(lambda it: _sign(it.output) == sign, reversed(charged)))
        return _Streak(sign, max(ending.fail_count - len(alike), 0))

    def _is_last_chance(self, ending: Ending) -> bool:
        return ending.fail_count >= self._runtime.settings.max_attempts

    def _stop_if_the_machine_broke(self, ending: Ending, streak: _Streak, workspace: Workspace) -> bool:
        """Stops the run if what passed earlier fails now, on code that holds none of the failing changes."""
        if not (outside_cause(ending.output) or len(self._failing_like(streak)) > 1):
            return False  # Nothing points outside the task, and a test suite takes long.
        if not (self._control(workspace) and (red := self._control(workspace))):  # The first may be a flake.
            return False
        why = f"{cause}: " if (cause := outside_cause(red.output)) else ""
        with self._project.lock():
            self._refund(self._failing_like(streak), f"{why}what passed earlier fails now. {red.reason.rstrip('.')}")
            self._runtime.stop.set(self.reason_to_stop())
        return True

    def _control(self, workspace: Workspace) -> CheckResult | None:
        """Runs the project check again, or else the verify of the task that passed last. Returns the failure."""
        runtime = self._runtime
        if runtime.project_check.command and not runtime.journal.read().check_awaits_green:
            runtime.checks.forget_passes()
            return runtime.project_check.run(workspace, runtime.delivery.held.tip())
        if passed := self._last_passed:
            runtime.checks.forget_passes()
            return failure(runtime.checks.run(workspace, passed.snapshot, [passed.task.verify]))
        return None

    def _examine_verify(self, attempt: Attempt, ending: Ending, streak: _Streak, workspace: Workspace) -> None:
        task, checks = attempt.task, self._runtime.checks
        on_base = failure(checks.run(workspace, attempt.base, [task.verify]))
        is_same = on_base is not None and without_timings(on_base.output) == without_timings(ending.output)
        own, cause = {task.id: streak.own_failures}, outside_cause(ending.output)
        is_hopeless = is_same and self._is_last_chance(ending)
        if path := needed_files.of(task, attempt.snapshot, ending.output, workspace, checks, must_pass=not is_hopeless):
            self._refund(
                own, f"verify needs {one_line(path)}, which is neither committed nor in {worktreeinclude.NAME}"
            )
        elif not (on_base and is_same):
            return
        elif not cause:
            self._refund_if_all_fail_alike(task.id, streak)
        # Verify is meant to fail on the base, and the words may be a mere warning. So the task first has all its
        # attempts, unless the shell itself says that the command is missing.
        elif on_base.code == _COMMAND_NOT_FOUND or is_hopeless:
            self._refund(own, cause)
        else:
            self._runtime.events.notice(f"Task {task.id} fails in the same way without its change. Perhaps {cause}.")

    def _refund_if_all_fail_alike(self, task_id: str, streak: _Streak) -> None:
        """For a cause that has no name here. Every task has had all its attempts, and none has passed."""
        with self._project.lock():
            self._streaks[task_id] = streak._replace(is_regardless_of_change=True)
            readiness = self._runtime.tracker.readiness()
            is_over = not readiness.open_attempts and all(task.id in self.set_aside for task in readiness.ready())
            tasks = self._failing_like(streak)
            all_alike = all(it.sign == streak.sign and it.is_regardless_of_change for it in self._streaks.values())
            if is_over and all_alike and not self._last_passed and len(tasks) >= _TASKS_THAT_SHOW_A_PATTERN:
                said = one_line(streak.sign[-200:]).rstrip(".")
                self._refund(tasks, f"every task fails alike, whatever is changed: {said}")

    def _failing_like(self, streak: _Streak) -> dict[str, int]:
        with self._project.lock():
            return {task_id: it.own_failures for task_id, it in self._streaks.items() if it.sign == streak.sign}

    def _note_error(self, attempt: Attempt, ending: Ending) -> None:
        """Only a task's first error is forgiven. Otherwise tasks with errors of their own would never be blocked."""
        rejections = task_history.of(self._project, attempt.task).rejections
        if sum(rejection.outcome is Outcome.ERROR for rejection in rejections) > 1:
            return
        tasks = self._errors_since_last_pass.setdefault(ending.output, {})
        tasks[attempt.task.id] = ending.fail_count
        if len(tasks) >= _TASKS_THAT_SHOW_A_PATTERN:
            new = {task_id: count for task_id, count in tasks.items() if task_id not in self.set_aside}
            self._refund(new, f"each met the same error. {one_line(ending.reason).rstrip('.')}")

    def _refund(self, tasks: dict[str, int], cause: str) -> None:
        """Leaves the tasks for the next run. `tasks` gives the number of failures that were each one's own."""

        def refund(backlog: Backlog) -> Backlog:
            for task_id, own_failures in tasks.items():
                task = backlog.tasks.get(task_id)
                if task and task.state != "done" and not task.skipped:  # The user may have decided meanwhile.
                    backlog = backlog.reopen(task_id)
                    if own_failures:
                        backlog = backlog.fail(task_id, own_failures, cause)
            return backlog

        with self._project.lock():
            self.set_aside |= dict.fromkeys(tasks, cause)
            self._project.edit_backlog(refund)
            self._runtime.events.emit(EventName.REFUND, tasks=list(tasks), reason=cause)


def _sign(output: str) -> str:
    """What failures with one cause have in common."""
    return outside_cause(output) or without_timings(output)
