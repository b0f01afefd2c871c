"""Puts right what a killed run, or an editor that saved an old backlog, has left behind."""

from functools import reduce
from pathlib import Path

from nightloop.attempt import unexpected_errors
from nightloop.backlog import Backlog
from nightloop.errors import command
from nightloop.landing.delivery import landed
from nightloop.model import steps
from nightloop.model.attempt import Attempt
from nightloop.model.outcome import EndedAt, Ending, Outcome
from nightloop.queries.readiness import Readiness, TaskTracker
from nightloop.run.runtime import Runtime
from nightloop.state.event_log import EventLog
from nightloop.state.project import Project
from nightloop.system import files, reaper
from nightloop.system.text import some
from nightloop.system.workspace import Workspace
from nightloop.system.workspace.pool import unsaved_mark


def recover(runtime: Runtime, dead_token: str, unchecked_ticks: list[str]) -> None:
    """Call it with the run lock held. `dead_token` is that of the run that died holding the lock, if one did."""
    project, repo, events = runtime.project, runtime.repo, runtime.events
    if unchecked_ticks:
        project.edit_backlog(lambda backlog: reduce(Backlog.reopen, unchecked_ticks, backlog))
        events.notice(
            f"Reopened task {some(unchecked_ticks)}: the tick may be an agent's. If it was yours, tick again."
        )
    if dead_token:
        reaper.clear_after(dead_token)
        events.notice("The last run did not end cleanly. Going on from its journal.")
        _remove_half_written_files(project, repo.common_dir / repo.refs)
    with runtime.delivery.exclusive():
        for attempt in runtime.journal.attempts():
            if attempt.ending:
                runtime.finisher.finish_after_crash(attempt, attempt.ending)
            elif not attempt.ends_with_its_process:
                continue
            elif not all(repo.resolve(f"{commit}^0") for commit in (attempt.base, attempt.snapshot) if commit):
                runtime.journal.close(attempt)  # git has lost its commits, so the task starts afresh.
            elif attempt.snapshot and (commit := runtime.delivery.destination.find(attempt.key, attempt.base)):
                attempt.commit = commit  # It has landed, and this journal is an older copy, such as one from a stash.
                runtime.finisher.finish_after_crash(attempt, landed())
            elif attempt.held:
                _revive_held_work(runtime, attempt)
            elif attempt.workspace:
                _save_interrupted_edits(runtime, attempt)
    for folder in runtime.pool.folder.glob("w*/"):
        unsaved_mark(folder).unlink(missing_ok=True)


def restore_ticks(project: Project, tracker: TaskTracker, events: EventLog) -> Readiness:
    """Ticks the landed tasks that the backlog lists as open, and returns the state of all tasks after that."""
    with project.lock():
        readiness = tracker.readiness()
        if not readiness.unticked:
            return readiness
        project.edit_backlog(lambda backlog: reduce(Backlog.complete, readiness.unticked, backlog), compact=True)
        events.notice(
            f"Task {some(readiness.unticked)} landed before, so it is ticked again. An editor may have saved an older "
            f"backlog. To have a task done anew, use `{command('undo')}`, or give it a new id."
        )
        return tracker.readiness()


def _remove_half_written_files(project: Project, refs: Path) -> None:
    with project.lock():
        # No deeper than this, since the workspaces of claims are in the state folder too.
        drafts = [*project.state.glob(".*.tmp"), *project.state.glob("*/.*.tmp")]
        for path in (*drafts, *refs.rglob("*.lock")):
            path.unlink(missing_ok=True)


def _revive_held_work(runtime: Runtime, attempt: Attempt) -> None:
    """Held work waits for a run on its own branch. It must not wait for ever."""
    if attempt.branch != runtime.branch and (reason := attempt.why_unwanted(runtime.project.backlog)):
        runtime.finisher.finish(attempt, Ending(Outcome.VOID, reason, EndedAt.RESUME, repair=attempt.snapshot))
        return
    if not runtime.repo.resolve(f"refs/heads/{attempt.branch}"):  # The branch was renamed or deleted.
        attempt.branch = runtime.branch
    if not runtime.repo.resolve(f"{attempt.commit}^0"):
        attempt.parent = ""  # That makes it stale, so it is stacked again from its snapshot.
    runtime.journal.save(attempt)


def _save_interrupted_edits(runtime: Runtime, attempt: Attempt) -> None:
    """Takes an implementer's edits from its workspace. If they are lost, the implementer runs again."""
    folder = Path(attempt.workspace)
    if unsaved_mark(folder).exists() and (folder / "tree").is_dir() and (folder / "index").exists():
        with files.locked(folder.with_suffix(".lock")):
            workspace = Workspace(runtime.pool.config, folder, 0)
            if kept := unexpected_errors.save_or_set_aside(attempt, workspace, runtime.journal):
                runtime.events.notice(f"Task {attempt.task.id} is implemented again: {kept}")
    if attempt.workspace:
        attempt.repeat(steps.IMPLEMENT)
        attempt.workspace = ""
        runtime.journal.save(attempt)
