"""Drops old evidence, with the commits that are pinned for it, and abandoned workspaces."""

import os
import time
from contextlib import suppress

from nightloop.run.runtime import Night
from nightloop.state import event_log, evidence
from nightloop.state.project import Project
from nightloop.system import files

_ABANDONED_SECONDS = 14 * 86400


def prune(night: Night) -> None:
    _prune_evidence(night)
    _prune_workspaces(night.project)


def _prune_workspaces(project: Project) -> None:
    """Those of projects that are gone. A moved one may come back for its edits, so they get two weeks."""
    if project.private.is_dir():
        (project.private / "project").write_bytes(bytes(project.root))
    for note in project.private.parent.glob("*/project"):
        with suppress(OSError):  # another run may be at the same job
            if time.time() - note.stat().st_mtime > _ABANDONED_SECONDS and not os.path.exists(note.read_bytes()):
                files.remove(note.parent)


def _prune_evidence(night: Night) -> None:
    project, keep = night.project, night.settings.evidence_keep_runs
    decisions = [event for event in event_log.read(project, containing='"decision"') if "key" in event]
    runs = list(dict.fromkeys(event.get("run") for event in decisions if event.get("owner") != "claim"))
    if not keep or len(runs) <= keep:
        return
    oldest_kept = min(event["loop"] for event in decisions if event.get("run") in runs[-keep:])
    tasks = project.backlog_or_empty().tasks
    last = {event["task_id"]: event["loop"] for event in decisions}
    needed = {last.get(task.id) for task in tasks.values() if task.state != "done"}
    old = {event["loop"] for event in decisions if event["loop"] < oldest_kept} - needed
    for loop, folder in evidence.folders(project).items():
        if loop in old:
            night.repo.pin(f"attempts/{loop}", "")
            night.repo.pin(f"bases/{loop}", "")  # left only by a crash
            files.remove(folder)
