"""A run from start to end: the lock, recovery, the work, and the exit code."""

import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from nightloop.errors import EXIT_INTERRUPTED, EXIT_NEEDS_USER, Interrupted, UserError, command
from nightloop.model.exceptions import Halt
from nightloop.queries import readiness
from nightloop.run import pruning, recovery
from nightloop.run.preflight import rehearse, require_sound_backlog
from nightloop.run.runtime import Night
from nightloop.run.scheduler import Scheduler
from nightloop.state import control, run_lock
from nightloop.state.tamper_guard import StateChanged
from nightloop.system import awake, process, reaper
from nightloop.system.diagnosis import likely_cause
from nightloop.system.text import excerpt, some
from nightloop.system.workspace.dependencies import SetupFailed


def run(night: Night, *, iterations: float, deadline: float, allow_red: bool) -> int:
    """Works through the backlog, and returns the exit code."""

    def work() -> Halt:
        if night.journal.records() or night.project.backlog().runnable():
            rehearse(night, night.stages, allow_red=allow_red)
            Scheduler(night, iterations).run()
        return _what_is_left(night)

    require_sound_backlog(night)
    return session(night, work, deadline=deadline)


def session(night: Night, work: Callable[[], Halt], *, deadline: float = math.inf, kind: str = "tasks") -> int:
    """Holds the project while `work` runs, records how it ended, and returns the exit code."""
    project, settings = night.project, night.settings
    project.create()
    process.cancel_on_signals()
    with run_lock.hold(project.state, reaper.TOKEN) as dead_token, awake.keep():
        ticks = project.guard.unchecked_ticks()
        project.guard.reset()
        with control.edit(project) as wishes:
            night.agents.limits.was_hit = bool(wishes.limits)
            wishes.stop, wishes.limits = False, {}
        night.events.emit(
            "run_start", kind=kind, pid=os.getpid(), branch=night.branch, cli=settings.cli, jobs=settings.jobs
        )
        night.agents.limits.deadline = deadline
        threading.Thread(target=_cancel_at, args=[deadline], daemon=True).start()
        try:
            recovery.recover(night, dead_token, ticks)
            if not night.sandbox.confined:
                night.sandbox.around = project.guard.watch
            end = work()
        except (Interrupted, SetupFailed, StateChanged, UserError, OSError) as error:
            end = _explain(night, error, deadline)
        night.events.emit("run_complete", exit_code=end.code, status=end.status, reason=str(end))
        project.guard.reset()
        pruning.prune(night)
    return end.code


def _explain(night: Night, error: BaseException, deadline: float) -> Halt:
    match error:
        case Halt():
            return error
        case Interrupted() if time.time() >= deadline:
            return Halt("The time is up. The next run goes on from here.", 0, "time")
        case Interrupted():
            return Halt("Interrupted. Run the same command to go on.", EXIT_INTERRUPTED, "interrupted")
        case SetupFailed():
            output, cause = excerpt(error.output, 2000).rstrip(), likely_cause(error.output, night.repo)
            return Halt(f"{error}\n{output}\n{cause}\nFix that or LOOP_SETUP, and run again.")
        case OSError():
            return Halt(f"{error}. Fix that and run the same command again.")
    return Halt(str(error))


def _what_is_left(night: Night) -> Halt:
    backlog = night.project.backlog()
    waiting = [record for record in night.journal.records() if record.held]
    ready = readiness.ready(backlog, [record.task.id for record in waiting], longest_first=False)
    left = [task for task in backlog.tasks.values() if task.state != "done" and not task.skipped]
    if not left:
        skipped = [task.id for task in backlog.tasks.values() if task.skipped]
        return Halt(f"All tasks are done{f', except the skipped {some(skipped)}' if skipped else ''}.", 0, "done")
    if control.read(night.project).stop:
        return Halt("Stopped, as you asked.", 0, "stopped")
    if night.common_cause.aside:
        return night.common_cause.halt()
    if elsewhere := [record for record in waiting if record.branch != night.branch]:
        return Halt(f"Task {elsewhere[0].task.id} passed on {elsewhere[0].branch}. Run there to have it delivered.")
    if ready:
        return Halt(f"This run is over, with {len(left)} of the tasks left. Run again to go on.", 0, "iterations")
    why = waiting[-1].held if waiting else "They are blocked, or wait on one that is."
    ids = some([task.id for task in left])
    return Halt(f"Tasks that need you: {ids}. {why} See `{command('status')}`.", EXIT_NEEDS_USER)


def _cancel_at(deadline: float) -> None:
    with suppress(Interrupted):
        while time.time() < deadline:
            process.sleep(min(deadline - time.time(), 5))  # naps, so that a suspend counts
        process.cancel()
