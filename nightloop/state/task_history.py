"""`tasks/ID.json`: what one task's attempts hand on to the next."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nightloop.backlog.task import Task
from nightloop.state import json_files
from nightloop.state.project import Project


@dataclass
class History:
    title: str = ""
    text: str = ""  # of the task that the plan was made for
    key: str = ""  # of the last attempt that is counted in here
    attempts: int = 0
    tokens: int = 0
    since: str = ""
    plan: str = ""  # approved
    repair: str = ""  # a commit on an old tip, holding the change to go on from
    findings: list[dict[str, str]] = field(default_factory=list)  # outcome, stage, reason, output
    strays: list[str] = field(default_factory=list)
    proposal: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # from the user
    baseline: dict[str, Any] = field(default_factory=dict)
    commit: str = ""  # once landed
    verify: list[str] = field(default_factory=list)  # as landed, for later changes to answer to

    def saw(self, outcome: str, stage: str) -> bool:
        return any((finding["outcome"], finding["stage"]) == (outcome, stage) for finding in self.findings)


def load(project: Project, task_id: str) -> History:
    return History(**json_files.load(_path(project, task_id)))


def of(project: Project, task: Task) -> History:
    """The history that bears on an open task: not that of a landed task, or another one, that had its id."""
    history = load(project, task.id)
    if history.commit or history.title != task.title:
        return History(task.title, task.text, notes=[] if history.commit else history.notes)
    if history.text != task.text:
        history.text, history.plan, history.since, history.baseline = task.text, "", "", {}
    return history


def save(project: Project, task_id: str, history: History) -> None:
    path = _path(project, task_id)
    path.parent.mkdir(exist_ok=True)
    project.write(path, json_files.dump(vars(history)))


def _path(project: Project, task_id: str) -> Path:
    return project.state / "tasks" / f"{task_id}.json"
