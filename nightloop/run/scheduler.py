"""Starts each task the moment that it can run, in a thread of its own."""

import queue
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress

from nightloop.attempt.start import open_attempt
from nightloop.backlog import lint
from nightloop.backlog.scope import overlap
from nightloop.backlog.task import Task
from nightloop.errors import Interrupted
from nightloop.model import steps
from nightloop.model.attempt import Attempt, ClaimedAttempt, RunAttempt
from nightloop.model.events import EventName
from nightloop.model.exceptions import NoAnswer, StopRun
from nightloop.model.outcome import EndedAt, Ending, Outcome
from nightloop.queries.readiness import Readiness
from nightloop.run import claim_leases, recovery
from nightloop.run.agent_slots import AgentSlots
from nightloop.run.overlaps import Overlaps
from nightloop.run.runtime import Runtime
from nightloop.run.shared_failures import SharedFailures, has_had_its_turn
from nightloop.run.unanswered_calls import UnansweredCalls
from nightloop.run.worker import Worker
from nightloop.state import control, task_history
from nightloop.state.project import StateGone
from nightloop.system import process

# Tasks that are being checked or wait to land hold no slot. These bound what a limit or a red tip can waste.
OPEN_PER_JOB, UNREVIEWED_PER_JOB = 3, 2
POLL_SECONDS = 1.0  # How soon an edit or decision from outside is noticed. An attempt that ends is noticed at once.


class Scheduler:
    def __init__(
        self, runtime: Runtime, shared_failures: SharedFailures, iterations: float, rehearsal: Future[None]
    ) -> None:
        self._runtime, self._project, self._events = runtime, runtime.project, runtime.events
        self._shared_failures = shared_failures
        self._unanswered = UnansweredCalls(runtime.project, runtime.settings, runtime.events)
        self._attempts_left = iterations
        self._running: dict[int, Attempt] = {}
        self._solo_attempt_id: int | None = None  # While this attempt runs, no other may start.
        # Attempts that have ended. None only wakes the scheduler.
        self._results: queue.SimpleQueue[tuple[int, BaseException | None] | None] = queue.SimpleQueue()
        self._slots = AgentSlots(runtime.settings.jobs, lambda: self._results.put(None))
        self._overlaps = Overlaps(runtime.project, runtime.repo, runtime.delivery.held.tip, runtime.settings.jobs)
        self._overlapped: set[str] = set()  # The ids of the tasks that have been open beside one with their Files.
        self._waits_for: dict[str, set[str]] = {}  # By a task that is stuck: the open ones that may hold its fix.
        self._rehearsal = rehearsal
        runtime.finisher.listeners += [self._overlaps.note, self._note_ending]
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
        if self._rehearsal.done():
            self._rehearsal.result()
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

    def _note_ending(self, attempt: Attempt, ending: Ending) -> None:
        # Overlapping was the runner's choice, so the clash that comes of it does not use up one of the user's `-i`.
        self._attempts_left += ending.outcome is Outcome.CLASH and attempt.task.id in self._overlapped
        self._waits_for.pop(attempt.task.id, None)
        if ending.is_repeat and ending.outcome is Outcome.VOID:
            self._attempts_left += 1
            self._waits_for[attempt.task.id] = self._running_tasks() - {attempt.task.id}

    def _running_tasks(self) -> set[str]:
        return {attempt.task.id for attempt in self._running.copy().values()}

    def _has_room(self) -> bool:
        jobs = 1 if self._runtime.agents.limits.quota_is_low else self._runtime.settings.jobs
        if jobs == 1:
            return not self._running
        unreviewed = sum(not attempt.has_finished(steps.REVIEW) for attempt in self._running.values())
        is_within_bounds = len(self._running) < OPEN_PER_JOB * jobs and unreviewed < UNREVIEWED_PER_JOB * jobs
        return is_within_bounds and self._slots.has_spare

    def _fill_slots(self) -> None:
        runtime, limits = self._runtime, self._runtime.agents.limits
        if not self._has_room() or self._unanswered.show_an_outage:
            return
        with self._project.lock():
            claim_leases.release_expired(self._project, runtime.pool.config, runtime.finisher)
            readiness = recovery.restore_ticks(self._project, runtime.tracker, self._events)
            self._resume_open_attempts(readiness)
            if limits.recently_hit and self._running:  # What was cut off is finished before more is begun.
                return
            limits.recently_hit = False
            if self._backlog_is_sound():
                self._start_new_attempts(readiness)

    def _resume_open_attempts(self, readiness: Readiness) -> None:
        for attempt in self._runtime.journal.attempts_of(RunAttempt):
            if attempt.held or attempt.id in self._running or attempt.id in self._unanswered.errors:
                continue
            if reason := attempt.why_unwanted(self._project.backlog):
                ending = Ending(Outcome.VOID, reason, EndedAt.RESUME, repair=attempt.snapshot)
                self._runtime.finisher.finish(attempt, ending)
            elif self._has_room() and not readiness.waits_on(attempt.task):
                self._events.emit(EventName.TASK_RESUMED, **attempt.full_labels)
                self._launch(attempt)

    def _start_new_attempts(self, readiness: Readiness) -> None:
        runtime = self._runtime
        open_attempts = runtime.journal.attempts()
        claims = [attempt for attempt in open_attempts if isinstance(attempt, ClaimedAttempt) and not attempt.held]
        passed_over = {*(attempt.task.id for attempt in open_attempts), *self._shared_failures.set_aside}
        passed_over |= self._running_tasks()  # The failure of one that has ended may still be being examined.
        # These are not part of the tip until the next landing has stacked them again.
        stale = {attempt.task.id for attempt in runtime.delivery.held.stack().stale}
        ready = sorted(readiness.ready(longest_chain_first=runtime.settings.jobs > 1), key=has_had_its_turn)
        wanted = [task for task in ready if task.id not in passed_over and stale.isdisjoint(task.depends)]
        for task in self._in_order_of_starting(wanted, readiness):
            if not self._has_room() or self._attempts_left < 1 or self._solo_attempt_id in self._running:
                return
            if any(overlap(task.files, claim.task.files) for claim in claims) or not self._may_share_files(task):
                continue
            # A task that was running when a state file changed runs alone, to show whether it was the cause.
            must_run_alone = task_history.of(self._project, task).ended(Outcome.VOID, EndedAt.STATE_FILES)
            if must_run_alone and (self._running or claims):
                continue
            runtime.stop.check()
            if others := self._sharing_files_with(task):
                self._overlapped |= {task.id, *(other.id for other in others)}
            attempt = open_attempt(self._project, self._events, RunAttempt, task, runtime.branch)
            self._attempts_left -= 1
            if must_run_alone:
                self._solo_attempt_id = attempt.id
            self._launch(attempt)

    def _in_order_of_starting(self, tasks: list[Task], readiness: Readiness) -> Iterator[Task]:
        """A task that overlaps an open one only fills a slot that is left over, unless others wait for it."""
        awaited = {id for task in readiness.backlog.tasks.values() if task.state == "pending" for id in task.depends}
        later, stuck = [], []
        for task in tasks:
            if task.id in self._waits_for:
                stuck.append(task)
            elif task.id not in awaited and self._sharing_files_with(task):
                later.append(task)
            else:
                yield task
        yield from later
        yield from (task for task in stuck if self._waits_for[task.id].isdisjoint(self._running_tasks()))

    def _sharing_files_with(self, task: Task) -> list[Task]:
        at_work = (it.task for it in self._running.values() if not (it.ending or it.held))
        paths_of = self._overlaps.paths_of
        return [other for other in at_work if overlap(paths_of(task), paths_of(other))]

    def _may_share_files(self, task: Task) -> bool:
        others = self._sharing_files_with(task)
        return not others or (not self._runtime.agents.limits.are_tight and self._overlaps.allow(task, others))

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
                Worker(self._runtime, self._slots, self._rehearsal, attempt).run()
                self._shared_failures.examine(attempt)
            except BaseException as error:
                self._results.put((attempt.id, error))
            else:
                self._results.put((attempt.id, None))

        self._running[attempt.id] = attempt
        self._slots.reserve(attempt.id)
        threading.Thread(target=work, name=f"task {attempt.task.id}").start()

    def _wait_for_an_attempt(self) -> None:
        if self._running:
            with suppress(queue.Empty):
                result = self._results.get(timeout=POLL_SECONDS)
                while True:  # All that has come in, so that the backlog is read once for it.
                    if result:
                        self._collect(*result)
                    result = self._results.get_nowait()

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
