"""Drops old evidence, with the commits that are pinned for it."""

from nightloop.run.night import Night
from nightloop.state import events, evidence
from nightloop.system import files


def prune(night: Night) -> None:
    project, keep = night.project, night.settings.evidence_keep_runs
    decisions = [event for event in events.read(project, containing='"decision"') if "key" in event]
    runs = list(dict.fromkeys(event.get("run") for event in decisions if event.get("owner") != "claim"))
    if not keep or len(runs) <= keep:
        return
    oldest_kept = min(event["loop"] for event in decisions if event.get("run") in runs[-keep:])
    tasks = project.backlog().tasks if project.backlog_file.exists() else {}
    last = {event["task_id"]: event["loop"] for event in decisions}
    needed = {last.get(task.id) for task in tasks.values() if task.state != "done"}
    old = {event["loop"] for event in decisions if event["loop"] < oldest_kept} - needed
    for loop, folder in evidence.folders(project).items():
        if loop in old:
            night.repo.pin(f"attempts/{loop}", "")
            files.remove(folder)
