"""The state in five lines."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from nightloop.backlog import Backlog
from nightloop.modes.visible.agent_texts import spelt
from nightloop.modes.visible.should_run import Outlook
from nightloop.state.project import Project
from nightloop.system.text import one_line

_LABELS = ("Goal", "Question", "User todo", "Agent todo", "Next")
_STATED_GOAL = re.compile(r"^[*_]*Goal[*_]*:[*_ \t]*(\S.*)", re.M | re.I)
_TITLE = re.compile(r"^\ufeff?# +(?!Backlog\s*$)(?:Backlog: *)?(\S.*)", re.M | re.I)


class Need(Protocol):
    """Something that waits for the user, as `status` lists it."""

    @property
    def kind(self) -> str: ...
    @property
    def task_id(self) -> str: ...
    @property
    def reason(self) -> str: ...
    @property
    def command(self) -> str: ...


class Snapshot(NamedTuple):
    goal: str
    question: str | None
    user_todo: str | None
    agent_todo: str | None
    next_action: str

    def __str__(self) -> str:
        return "\n".join(f"{label}: {line or 'none'}" for label, line in zip(_LABELS, self, strict=True))


def take(project: Project, needs: Sequence[Need], agent: str) -> Snapshot:
    if not project.backlog_file.exists():
        return Snapshot("none yet", None, "Say what to build, so that there is a backlog.", None, spelt("init"))
    outlook = Outlook(project, agent)
    answer = outlook.answer()
    question = next((_about(need) for need in needs if need.kind == "question"), None)
    todo = outlook.unsettled_edit() or next((f"{_about(need)} Run: {need.command}" for need in needs), None)
    if task := answer.task:
        claimed = any(record.task.id == task.id for record in outlook.mine)
        action = spelt(f"{'submit' if claimed else 'claim'} {task.id}")
    else:
        action = f"Stop ({answer.reason}). {answer.detail}"
    task = task or next((record.task for record in outlook.claims if not record.held), None)
    work = one_line(f"Task {task.id}: {task.title}") if task else None
    return Snapshot(_goal(project, outlook.backlog), question, todo, work, one_line(action, 600))


def _goal(project: Project, backlog: Backlog) -> str:
    stated = _STATED_GOAL.search(backlog.text) or _TITLE.search(backlog.text)
    goal = one_line(stated[1] if stated else f"Finish the backlog of {project.root.name}", 200)
    return f"{goal} ({len(backlog.done_ids)} of {len({*backlog.done_ids, *backlog.tasks})} tasks done)"


def _about(need: Need) -> str:
    return one_line(f"Task {need.task_id}: {need.reason}" if need.task_id else need.reason, 600)
