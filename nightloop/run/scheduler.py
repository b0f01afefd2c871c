"""Starts each task the moment it can run, in a thread of its own."""

import queue
import threading
import time
from collections import Counter
from contextlib import suppress

from nightloop.agents.limits import back_off, clock
from nightloop.attempt.context import Work, claim
from nightloop.attempt.finish import settle
from nightloop.attempt.pipeline import attempt
from nightloop.backlog import lint
from nightloop.backlog.scope import overlap
from nightloop.errors import Interrupted, UserError
from nightloop.landing.queue import MergeQueue
from nightloop.model.exceptions import Halt, Parked
from nightloop.queries import held_work, readiness
from nightloop.run import claim_leases
from nightloop.run.runtime import Night
from nightloop.state import control, task_history
from nightloop.state.journal import Ending, Record
from nightloop.system import process

_GLANCE_SECONDS = 1.0  # how soon an edit or decision from outside is noticed; our own events wake us at once
_OUTAGE_TASKS = 3  # that get no answer in a row
_OUTAGE_WAITS = 8
_EVERYTHING = ("**",)


class Scheduler:
    def __init__(self, night: Night, iterations: float) -> None:
        self.left = iterations
        self._night = night
        self._lane = MergeQueue(night)
        self._flying: dict[int, tuple[str, ...]] = {}  # attempt -> the paths that it may change
        self._finished: queue.SimpleQueue[tuple[int, BaseException | None]] = queue.SimpleQueue()
        self._parked: dict[int, Parked] = {}
        self._times_parked: Counter[int] = Counter()
        self._unanswered = 0  # tasks parked since the last answer
        self._answers = 0
        self._waits = 0
        self._fatal: BaseException | None = None
        self._complaint = ""

    def run(self) -> None:
        """Returns when nothing more can start. Raises what stopped the run, once every attempt is at rest."""
        self._deliver_held()
        while True:
            try:
                wishes = control.read(self._night.project)
                halted = self._fatal or self._night.agents.halt or wishes.stop
                if not (halted or wishes.paused):
                    self._fill()
                if not self._flying and (halted or not (wishes.paused or self._deliver_held() or self._sit_out())):
                    break
                process.sleep(0 if self._flying else wishes.paused * _GLANCE_SECONDS)
            except BaseException as error:
                self._stop_for(error)
                if not self._flying:
                    break
            if self._flying:
                with suppress(queue.Empty):
                    self._collect(*self._finished.get(timeout=_GLANCE_SECONDS))
        if stop := self._fatal or self._night.agents.halt:
            raise stop
        if self._parked and not wishes.stop:
            raise Halt(f"{[*self._parked.values()][-1]} No task was charged. Check the CLI, and run again.")

    def _fill(self) -> None:
        night, limits = self._night, self._night.agents.limits
        jobs = 1 if limits.low else night.settings.jobs
        if len(self._flying) >= jobs or self._unanswered >= _OUTAGE_TASKS:
            return
        with night.project.lock():
            claim_leases.release_expired(night)
            for record in night.journal.records():
                resumable = record.owner == "run" and not record.held and record.loop not in self._parked
                if resumable and record.loop not in self._flying and len(self._flying) < jobs:
                    self._resume(record)
            limits.was_hit &= bool(self._flying)
            if not limits.was_hit and self._backlog_is_sound():
                self._start_new(jobs)

    def _resume(self, record: Record) -> None:
        if why := held_work.withdrawn(self._night, record):
            settle(self._night, record, Ending("VOID", why, "resume", repair=record.snapshot))
        else:
            self._night.events.emit("task_resumed", **record.labels, task_name=record.task.title, attempt=record.number)
            self._launch(record, record.task.files)

    def _start_new(self, jobs: int) -> None:
        night = self._night
        records = night.journal.records()
        passed = [record.task.id for record in held_work.split(night)[1]] if any(it.held for it in records) else []
        claimed = [record.task.files for record in records if record.owner == "claim" and not record.held]
        open_ids = {*(record.task.id for record in records), *night.common_cause.aside}
        for task in readiness.ready(night.project.backlog(), passed, longest_first=night.settings.jobs > 1):
            taken = [*self._flying.values(), *claimed]
            if len(self._flying) >= jobs or self.left < 1 or _EVERYTHING in taken:
                return
            if task.id in open_ids or any(overlap(task.files, files) for files in taken):
                continue
            suspect = task_history.of(night.project, task).saw("VOID", "state_files")
            if not (suspect and taken):
                night.agents.check_may_go_on()
                if record := claim(night, task):
                    self.left -= 1
                    self._launch(record, _EVERYTHING if suspect else task.files)

    def _backlog_is_sound(self) -> bool:
        """A slip in an edit mid-run starts nothing wrong: the tasks in flight go on, and there is time to fix it."""
        problems = lint(self._night.project.backlog())
        complaint = f"backlog.md, {problems[0]}" if problems else ""
        if complaint and not self._flying:
            raise UserError(complaint)
        if complaint and complaint != self._complaint:
            self._night.notice(f"No new task starts until this is fixed: {complaint}")
        self._complaint = complaint
        return not problems

    def _launch(self, record: Record, files: tuple[str, ...]) -> None:
        def work() -> None:
            error = None
            try:
                with self._night.pool.take() as workspace:
                    attempt(Work(self._night, record, workspace), self._lane)
            except BaseException as raised:
                error = raised
            self._finished.put((record.loop, error))

        self._flying[record.loop] = files
        threading.Thread(target=work, name=f"task {record.task.id}").start()

    def _collect(self, loop: int, error: BaseException | None) -> None:
        del self._flying[loop]
        if self._night.agents.answers != self._answers:
            self._answers, self._unanswered = self._night.agents.answers, 0
            # The agent answers again, so it may have been a blip.
            self._parked = {loop: why for loop, why in self._parked.items() if self._times_parked[loop] > 1}
        if isinstance(error, Parked):
            self._parked[loop] = error
            self._times_parked[loop] += 1
            self._unanswered += 1
            self._night.events.emit("parked", loop=loop, reason=str(error))
        elif error:
            self._stop_for(error)
        else:
            self._waits = 0

    def _stop_for(self, error: BaseException) -> None:
        """Calls in flight are paid for, so they may finish. No new one starts."""
        agents = self._night.agents
        if isinstance(error, Halt):
            agents.halt = agents.halt or error
            return
        self._fatal = self._fatal or error
        agents.halt = agents.halt or Halt(str(error))
        if isinstance(error, Interrupted):
            process.cancel()

    def _deliver_held(self) -> bool:
        """Whether that changed anything."""
        night = self._night
        before = [(record.loop, record.commit) for record in night.journal.records() if record.held]
        if before:
            with night.pool.take() as workspace:
                self._lane.land([], workspace)
        return before != [(record.loop, record.commit) for record in night.journal.records() if record.held]

    def _sit_out(self) -> bool:
        if not (self._parked and sit_out(self._night, self._waits)):
            return False
        self._waits += 1
        self._parked.clear()
        self._unanswered = 0
        return True


def sit_out(night: Night, waits: int) -> bool:
    """With --wait, an outage is waited out like a limit, for a bounded time. False if it is not."""
    if not (night.settings.wait and waits < _OUTAGE_WAITS):
        return False
    until = time.time() + back_off(night.settings, waits)
    night.notice(f"The agent gives no usable answer. Trying again at {clock(until)}.")
    while time.time() < until and not control.read(night.project).stop:
        process.sleep(min(until - time.time(), _GLANCE_SECONDS))
    return True
