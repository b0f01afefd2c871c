"""A run from start to end: the lock, recovery, the work, and the exit code."""

import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from nightloop.backlog import lint
from nightloop.errors import EXIT_INTERRUPTED, Interrupted, UserError
from nightloop.model.events import EventName, RunStatus
from nightloop.model.exceptions import StopRun
from nightloop.run import pruning, recovery
from nightloop.run.backlog_run import BacklogRun
from nightloop.run.runtime import Runtime
from nightloop.state import control, run_lock
from nightloop.state.project import StateGone
from nightloop.state.tamper_guard import StateChanged
from nightloop.system import awake, process, reaper
from nightloop.system.git import Repo
from nightloop.system.machine_failures import likely_cause
from nightloop.system.text import excerpt
from nightloop.system.workspace.dependencies import SetupFailed


def run_backlog(runtime: Runtime, *, iterations: float, deadline: float, allow_red: bool) -> StopRun:
    """Works through the backlog, and returns how the run ended."""
    if problems := lint(runtime.project.backlog()):
        lines = "".join(f"\n  {problem}" for problem in problems[:20])
        raise UserError(f"Fix .loop-agent/backlog.md, then run again:{lines}")
    return session(runtime, BacklogRun(runtime, iterations, allow_red=allow_red).work, deadline=deadline)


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


def _cancel_at(deadline: float) -> None:
    with suppress(Interrupted):
        while time.time() < deadline:
            process.sleep(
                min(deadline - time.time(), 5)
            )  # One long sleep would not count the time that a laptop is suspended.
        process.cancel()
