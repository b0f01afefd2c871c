"""A run from start to end: the lock, recovery, the work, and the exit code."""

import math
import os
import threading
import time
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress

from nightloop.backlog import lint
from nightloop.errors import EXIT_INTERRUPTED, Interrupted, UserError, command
from nightloop.model.events import EventName, RunStatus
from nightloop.model.exceptions import StopRun
from nightloop.model.steps import Mode
from nightloop.queries.readiness import Readiness
from nightloop.run import preflight, pruning, recovery
from nightloop.run.runtime import Runtime
from nightloop.run.scheduler import Scheduler
from nightloop.run.shared_failures import SharedFailures
from nightloop.state import control, run_lock
from nightloop.state.project import StateGone
from nightloop.state.tamper_guard import StateChanged
from nightloop.system import awake, process, reaper
from nightloop.system.git import Repo
from nightloop.system.machine_failures import likely_cause
from nightloop.system.text import excerpt, some
from nightloop.system.workspace.dependencies import SetupFailed

_QUICK_CHECK_SECONDS = 1.0  # A project check that is red at once costs no model call.


def run_backlog(runtime: Runtime, *, iterations: float, deadline: float, allow_red: bool) -> StopRun:
    """Works through the backlog, and returns how the run ended."""
    project = runtime.project
    if problems := lint(project.backlog()):
        lines = "".join(f"\n  {problem}" for problem in problems[:20])
        raise UserError(f"Fix .loop-agent/backlog.md, then run again:{lines}")
    shared_failures = SharedFailures(runtime)

    def work() -> StopRun:
        readiness = recovery.restore_ticks(project, runtime.tracker, runtime.events)
        if readiness.open_attempts or readiness.ready():
            preflight.check_the_machine(runtime, Mode.RUN)
            with futures.ThreadPoolExecutor(1) as background:
                rehearsal = background.submit(preflight.rehearse, runtime, Mode.RUN, allow_red=allow_red)
                # Open attempts may be past their planning, and may land at once.
                can_plan = runtime.settings.jobs > 1 and runtime.settings.checks and not readiness.open_attempts
                if futures.wait([rehearsal], _QUICK_CHECK_SECONDS if can_plan else None).done:
                    rehearsal.result()
                Scheduler(runtime, shared_failures, iterations, rehearsal).run()
                rehearsal.result()
            readiness = recovery.restore_ticks(project, runtime.tracker, runtime.events)
        if readiness.unfinished() and control.read(project).stop:
            return StopRun("Stopped, as you asked.", 0, RunStatus.STOPPED)
        if readiness.unfinished() and shared_failures.set_aside:
            return shared_failures.reason_to_stop()
        return _what_is_left(readiness)

    return session(runtime, work, deadline=deadline)


def session(
    runtime: Runtime, work: Callable[[], StopRun], *, deadline: float = math.inf, kind: str = "tasks"
) -> StopRun:
    """Holds the project while `work` runs. Records and returns how it ended."""
    runtime.project.create()
    process.cancel_on_signals()
    try:
        return _locked_session(runtime, work, deadline, kind)
    except StateGone as gone:
        # Writing any file now would make a new state folder, and `git stash pop` would refuse to overwrite that.
        end = StopRun(str(gone))
        runtime.events.show(EventName.RUN_COMPLETE, exit_code=end.code, status=end.status, reason=str(end))
        return end


def _locked_session(runtime: Runtime, work: Callable[[], StopRun], deadline: float, kind: str) -> StopRun:
    project, settings, events = runtime.project, runtime.settings, runtime.events
    with run_lock.hold(project.state, reaper.TOKEN) as dead_token, awake.keep():
        unchecked_ticks = project.guard.unchecked_ticks()
        project.guard.reset()
        with control.edit(project) as controls:
            runtime.agents.limits.start_run(deadline, after_limit=bool(controls.limits))
            controls.stop, controls.limits = False, {}
        events.emit(
            EventName.RUN_START, kind=kind, pid=os.getpid(), branch=runtime.branch, cli=settings.cli, jobs=settings.jobs
        )
        project.backup.save_all()
        threading.Thread(target=_cancel_at, args=[deadline], daemon=True).start()
        try:
            recovery.recover(runtime, dead_token, unchecked_ticks)
            if not runtime.sandbox.confined:
                runtime.sandbox.around = project.guard.watch
            end = work()
        except (Interrupted, SetupFailed, StateChanged, UserError, OSError) as error:
            end = _explain(error, runtime.repo, deadline)
        events.emit(
            EventName.RUN_COMPLETE, exit_code=end.code, status=end.status, reason=str(end), about_tasks=end.about_tasks
        )
        project.guard.reset()
        runtime.repo.unpin("landing")
        pruning.prune_evidence(project, runtime.repo, runtime.tracker, settings.evidence_keep_runs)
        project.backup.save_all()
        pruning.prune_workspaces(project)
    return end


def _explain(error: BaseException, repo: Repo, deadline: float) -> StopRun:
    match error:
        case StopRun():
            return error
        case Interrupted() if time.time() >= deadline:
            return StopRun("The time is up. The next run goes on from here.", 0, RunStatus.TIME)
        case Interrupted():
            return StopRun("Interrupted. Run the same command to go on.", EXIT_INTERRUPTED, RunStatus.INTERRUPTED)
        case SetupFailed():
            output, cause = excerpt(error.output, 2000).rstrip(), likely_cause(error.output, repo)
            return StopRun(f"{error}\n{output}\n{cause}\nFix that or LOOP_SETUP, and run again.")
        case OSError():
            return StopRun(f"{error}. Fix that and run the same command again.")
    return StopRun(str(error))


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


def _cancel_at(deadline: float) -> None:
    with suppress(Interrupted):
        while time.time() < deadline:
            process.sleep(
                min(deadline - time.time(), 5)
            )  # One long sleep would not count the time that a laptop is suspended.
        process.cancel()
