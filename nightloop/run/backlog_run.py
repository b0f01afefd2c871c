"""The work of `run`: the tasks, the last look, and one round of repairs."""

from concurrent import futures
from functools import cache, partial

from nightloop.errors import command
from nightloop.model import steps
from nightloop.model.events import RunStatus
from nightloop.model.exceptions import StopRun
from nightloop.model.steps import Mode
from nightloop.queries import night_work
from nightloop.queries.readiness import Readiness
from nightloop.run import last_look, preflight, recovery
from nightloop.run.runtime import Runtime
from nightloop.run.scheduler import Scheduler
from nightloop.run.shared_failures import SharedFailures
from nightloop.state import control
from nightloop.system.text import some

_QUICK_CHECK_SECONDS = 0.5  # A project check that is red at once costs no model call.


class BacklogRun:
    def __init__(self, runtime: Runtime, iterations: float, *, allow_red: bool) -> None:
        self._runtime, self._iterations, self._allow_red = runtime, iterations, allow_red
        self._shared_failures = SharedFailures(runtime)
        self._scheduler: Scheduler | None = None
        self._looks = runtime.pipeline.takes(steps.NIGHT_CRITIC)
        closing = [steps.NIGHT_CRITIC] if self._looks else []
        self._check_the_machine = cache(partial(preflight.check_the_machine, runtime, Mode.RUN, closing))

    def work(self) -> StopRun:
        runtime, set_aside = self._runtime, self._shared_failures.set_aside
        readiness = self._work_on_tasks()
        if self._looks:
            has_nothing_left = all(task.id in set_aside for task in readiness.ready())
            if has_nothing_left and last_look.take(runtime, self._check_the_machine):
                self._work_on_tasks()
            last_look.check_again(runtime, self._check_the_machine)
            readiness = self._readiness()
        if readiness.unfinished() and control.read(runtime.project).stop:
            return StopRun("Stopped, as you asked.", 0, RunStatus.STOPPED)
        if readiness.unfinished() and set_aside:
            return self._shared_failures.reason_to_stop()
        if self._looks and not readiness.unfinished() and (red := night_work.unmended(readiness)):
            return StopRun(f"{red[0]} See `{command('status')}`.", about_tasks=True)
        return _what_is_left(readiness)

    def _work_on_tasks(self) -> Readiness:
        """The repairs have the same scheduler, and so get only the attempts that are left."""
        runtime, readiness = self._runtime, self._readiness()
        if not (readiness.open_attempts or readiness.ready()):
            return readiness
        if self._scheduler:
            self._scheduler.run()
            return self._readiness()
        self._check_the_machine()
        # A repair could not start if its check had to pass first. Any other task would land unchecked beside it.
        ready = {task.id for task in readiness.ready()}
        mends_a_check = bool(ready) and ready <= {red.repair for red in night_work.broken_checks(readiness)}
        with futures.ThreadPoolExecutor(1) as background:
            rehearsal = background.submit(
                preflight.rehearse, runtime, Mode.RUN, allow_red=self._allow_red or mends_a_check
            )
            # Open attempts may be past their planning, and may land at once.
            can_plan = runtime.settings.jobs > 1 and runtime.settings.checks and not readiness.open_attempts
            has_ended = futures.wait([rehearsal], _QUICK_CHECK_SECONDS if can_plan else None).done
            if has_ended or runtime.project_check.has_been_red:
                rehearsal.result()
            self._scheduler = Scheduler(runtime, self._shared_failures, self._iterations, rehearsal)
            self._scheduler.run()
            rehearsal.result()
        return self._readiness()

    def _readiness(self) -> Readiness:
        return recovery.restore_ticks(self._runtime.project, self._runtime.tracker, self._runtime.events)


def _what_is_left(readiness: Readiness) -> StopRun:
    unfinished = readiness.unfinished()
    if not unfinished:
        skipped = [task.id for task in readiness.backlog.tasks.values() if task.skipped]
        exception = f", except the skipped {some(skipped)}" if skipped else ""
        return StopRun(f"All tasks are done{exception}.", 0, RunStatus.DONE)
    held = [attempt for attempt in readiness.open_attempts if attempt.held]
    for attempt in held:
        if attempt.branch != readiness.branch:
            return StopRun(f"Task {attempt.task.id} passed on {attempt.branch}. Run there to have it delivered.")
    if readiness.ready():
        reason = f"This run is over, with {len(unfinished)} of the tasks left. Run again to go on."
        return StopRun(reason, 0, RunStatus.ITERATIONS)
    why = held[-1].held if held else "They are blocked, or wait on a task that is blocked or not on this branch."
    return StopRun(f"Tasks that need you: {some(unfinished)}. {why} See `{command('status')}`.", about_tasks=True)
