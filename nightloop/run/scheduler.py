"""Starts each task the moment that it can run, in a thread of its own."""

import queue
import threading
from contextlib import suppress

from nightloop.attempt.start import open_attempt
from nightloop.backlog import lint
from nightloop.backlog.scope import overlap
from nightloop.errors import Interrupted
from nightloop.model.attempt import Attempt, ClaimedAttempt, RunAttempt
from nightloop.model.events import EventName
from nightloop.model.exceptions import NoAnswer, StopRun
from nightloop.model.outcome import EndedAt, Ending, Outcome
from nightloop.queries.readiness import Readiness
from nightloop.run import claim_leases, recovery
from nightloop.run.runtime import Runtime
from nightloop.run.shared_failures import SharedFailures
from nightloop.run.unanswered_calls import UnansweredCalls
from nightloop.state import control, task_history
from nightloop.state.project import StateGone
from nightloop.system import process

POLL_SECONDS = 1.0  # How soon an edit or decision from outside is noticed. An attempt that ends is noticed at once.


class Scheduler:
    def __init__(self, runtime: Runtime, shared_failures: SharedFailures, iterations: float) -> None:
        self._runtime, self._project, self._events = runtime, runtime.project, runtime.events
        self._shared_failures = shared_failures
        self._unanswered = UnansweredCalls(runtime.project, runtime.settings, runtime.events)
        self._attempts_left = iterations
        self._running: dict[int, Attempt] = {}
        self._solo_attempt_id: int | None = None  # While this attempt runs, no other may start.
        self._results: queue.SimpleQueue[tuple[int, BaseException | None]] = queue.SimpleQueue()
        self._error: BaseException | None = None
        self._backlog_problem = ""

    def run(self) -> None:
        """Returns when nothing more can start. If something stopped the run, raises that once all threads end."""
        self._runtime.deliver_held_work()
        while True:
            try:
                if not self._start_or_wait():
                    break
                self._wait_for_an_attempt()
            except BaseException as error:
                self._stop_for(error)
                break
        while self._running:
            try:
                self._wait_for_an_attempt()
            except BaseException as error:
                self._stop_for(error)
        if reason := self._error or self._runtime.stop.reason:
            raise reason
        if self._unanswered.errors and not control.read(self._project).stop:
            *_, last = self._unanswered.errors.values()
            raise StopRun(f"{last} No task was charged. Check the CLI, and run again.")

    def _start_or_wait(self) -> bool:
        """Starts what can start. Returns False when the run is over."""
        process.check_interrupted()
        self._project.require_state()
        self._project.backup.save_hand_edits(forget_deleted=False)  # A missing file may be the first of a `git clean`.
        controls = control.read(self._project)
        if controls.stop or self._runtime.stop.reason:
            return bool(self._running)
        if controls.paused:
            if not self._running:
                process.sleep(POLL_SECONDS)
            return True
        self._fill_slots()
        if self._running:
            return True
        if self._runtime.deliver_held_work():  # That may have made more tasks ready.
            return True
        return self._unanswered.wait_out()

    def _fill_slots(self) -> None:
        runtime, limits = self._runtime, self._runtime.agents.limits
        jobs = 1 if limits.quota_is_low else runtime.settings.jobs
        if len(self._running) >= jobs or self._unanswered.show_an_outage:
            return
        with self._project.lock():
            claim_leases.release_expired(self._project, runtime.pool.config, runtime.finisher)
            readiness = recovery.restore_ticks(self._project, runtime.tracker, self._events)
            self._resume_open_attempts(readiness, jobs)
            if limits.recently_hit and self._running:  # What was cut off is finished before more is begun.
                return
            limits.recently_hit = False
            if self._backlog_is_sound():
                self._start_new_attempts(readiness, jobs)

    def _resume_open_attempts(self, readiness: Readiness, jobs: int) -> None:
        for attempt in self._runtime.journal.attempts_of(RunAttempt):
            if attempt.held or attempt.id in self._running or attempt.id in self._unanswered.errors:
                continue
            if reason := attempt.why_unwanted(self._project.backlog):
                ending = Ending(Outcome.VOID, reason, EndedAt.RESUME, repair=attempt.snapshot)
                self._runtime.finisher.finish(attempt, ending)
            elif len(self._running) < jobs and not readiness.waits_on(attempt.task):
                self._events.emit(EventName.TASK_RESUMED, **attempt.full_labels)
                self._launch(attempt)

    def _start_new_attempts(self, readiness: Readiness, jobs: int) -> None:
        runtime = self._runtime
        open_attempts = runtime.journal.attempts()
        claims = [attempt for attempt in open_attempts if isinstance(attempt, ClaimedAttempt) and not attempt.held]
        passed_over = {*(attempt.task.id for attempt in open_attempts), *self._shared_failures.set_aside}
        # These are not part of the tip until the next landing has stacked them again.
        stale = {attempt.task.id for attempt in runtime.delivery.held.stack().stale}
        for task in readiness.ready(longest_chain_first=runtime.settings.jobs > 1):
            if len(self._running) >= jobs or self._attempts_left < 1 or self._solo_attempt_id in self._running:
                return
            if task.id in passed_over or not stale.isdisjoint(task.depends):
                continue
            at_work = [*self._running.values(), *claims]
            if any(overlap(task.files, other.task.files) for other in at_work):
                continue
            # A task that was running when a state file changed runs alone, to show whether it was the cause.
            must_run_alone = task_history.of(self._project, task).ended(Outcome.VOID, EndedAt.STATE_FILES)
            if must_run_alone and at_work:
                continue
            runtime.stop.check()
            attempt = open_attempt(self._project, self._events, RunAttempt, task, runtime.branch)
            self._attempts_left -= 1
            if must_run_alone:
                self._solo_attempt_id = attempt.id
            self._launch(attempt)

    def _backlog_is_sound(self) -> bool:
        """After a slip in an edit, nothing new starts. The running tasks go on, which gives the user time to fix it."""
        problems = lint(self._project.backlog())
        problem = f"backlog.md, {problems[0]}" if problems else ""
        if problem and not self._running:
            raise StopRun(problem, about_tasks=True)
        if problem and problem != self._backlog_problem:
            self._events.notice(f"No new task starts until this is fixed: {problem}")
        self._backlog_problem = problem
        return not problem

    def _launch(self, attempt: Attempt) -> None:
        def work() -> None:
            try:
                self._runtime.work_on(attempt)
            except BaseException as error:
                self._results.put((attempt.id, error))
            else:
                self._results.put((attempt.id, None))

        self._running[attempt.id] = attempt
        threading.Thread(target=work, name=f"task {attempt.task.id}").start()

    def _wait_for_an_attempt(self) -> None:
        if self._running:
            with suppress(queue.Empty):
                self._collect(*self._results.get(timeout=POLL_SECONDS))

    def _collect(self, attempt_id: int, error: BaseException | None) -> None:
        del self._running[attempt_id]
        self._unanswered.note_answers(self._runtime.agents.answers)
        if isinstance(error, NoAnswer):
            self._unanswered.note_no_answer(attempt_id, error)
            self._events.emit(EventName.NO_ANSWER, loop=attempt_id, reason=str(error))
        elif error:
            self._stop_for(error)
        else:
            self._unanswered.note_attempt_finished()

    def _stop_for(self, error: BaseException) -> None:
        """No new model call starts. Those under way may finish, unless a signal came or the journal is gone."""
        if isinstance(error, StopRun):
            self._runtime.stop.set(error)
            return
        self._error = self._error or error
        self._runtime.stop.set(StopRun(str(error)))
        if isinstance(error, Interrupted | StateGone):
            process.cancel()
