"""Drops old evidence, with its logs and the commits that are pinned for it, and the workspaces of lost projects."""

import os
import time
from contextlib import suppress

from nightloop.attempt import unexpected_errors
from nightloop.model.steps import Mode
from nightloop.queries.readiness import TaskTracker
from nightloop.state import agent_logs, evidence
from nightloop.state.project import Project
from nightloop.system import files
from nightloop.system.git import Repo

_ABANDONED_SECONDS = 14 * 86400


def prune_workspaces(project: Project) -> None:
    """A project that was moved may come back for its unsaved edits, so its folder is kept for two weeks."""
    if project.private.is_dir():
        (project.private / "project").write_bytes(bytes(project.root))
    for note in project.private.parent.glob("*/project"):
        with suppress(OSError):  # Another run may be removing it too.
            if time.time() - note.stat().st_mtime > _ABANDONED_SECONDS and not os.path.exists(note.read_bytes()):
                files.remove(note.parent)


def prune_evidence(project: Project, repo: Repo, tracker: TaskTracker, runs_kept: int) -> None:
    ended = [attempt for attempt in tracker.log.refresh().attempts.values() if attempt.end]
    ended.sort(key=lambda attempt: attempt.end["timestamp"])
    # Each command of visible mode has a run id of its own, and those must not push real runs out.
    runs = list(dict.fromkeys(attempt.end.get("run") for attempt in ended if attempt.mode is not Mode.VISIBLE))
    if not runs_kept or len(runs) <= runs_kept:
        return
    oldest_kept = min(attempt.id for attempt in ended if attempt.end.get("run") in runs[-runs_kept:])
    old = {attempt.id for attempt in ended if attempt.id < oldest_kept}

    readiness = tracker.readiness()
    last_ended = {attempt.task_id: attempt.id for attempt in ended}
    not_done = [task_id for task_id in readiness.backlog.tasks if task_id not in readiness.done]
    # Once git has collected the commit of a landed task, only its snapshot shows what the branch is missing.
    needed = {last_ended.get(task_id) for task_id in (*not_done, *readiness.doubts, *readiness.elsewhere)}
    agent_logs.remove(project, set(map(str, [*(old - needed), *runs[:-runs_kept]])))
    for attempt_id, folder in evidence.folders(project).items():
        if attempt_id in old and attempt_id not in needed:
            repo.unpin(f"attempts/{attempt_id}")
            repo.unpin(f"bases/{attempt_id}")  # A crash can leave this one behind.
            for place in (project.private, project.state / "work"):
                files.remove(place / unexpected_errors.aside_name(attempt_id))
            project.remove(folder)
