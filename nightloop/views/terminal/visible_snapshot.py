"""`snapshot`: the state in five lines, for the TUI."""

import re
from typing import NamedTuple

from nightloop.modes.visible.agent_texts import agent_command
from nightloop.modes.visible.should_run import WorkAvailable
from nightloop.system.text import one_line
from nightloop.views import command_lines
from nightloop.views.needs_you import Need
from nightloop.views.summary import Summary

_LABELS = ("Goal", "Question", "User todo", "Agent todo", "Next")
_STATED_GOAL = re.compile(r"^[*_]*Goal[*_]*:[*_ \t]*(\S.*)", re.M | re.I)
_TITLE = re.compile(r"^\ufeff?# +(?!Backlog\s*$)(?:Backlog: *)?(\S.*)", re.M | re.I)


class FiveLines(NamedTuple):
    goal: str
    question: str | None
    user_todo: str | None
    agent_todo: str | None
    next_action: str

    def __str__(self) -> str:
        return "\n".join(f"{label}: {line or 'none'}" for label, line in zip(_LABELS, self, strict=True))


def five_lines(summary: Summary, agent: str) -> FiveLines:
    project, needs = summary.project, summary.needs
    if not project.backlog_file.exists():
        return FiveLines(
            "none yet", None, "Say what to build, so that there is a backlog.", None, agent_command("init")
        )
    available = WorkAvailable(project, agent, summary.readiness)
    reply = available.reply()
    question = next((_about(need) for need in needs if need.kind == "question"), None)
    user_todo = available.unaccepted_edit() or None
    if needs and not user_todo:
        user_todo = f"{_about(needs[0])} Run: {command_lines.from_here(needs[0].action, project)}"
    if task := reply.task:
        is_claimed = any(attempt.task.id == task.id for attempt in available.own_claims)
        action = agent_command(f"{'submit' if is_claimed else 'claim'} {task.id}")
    else:
        action = f"Stop ({reply.reason}). {reply.detail}"
        task = next((attempt.task for attempt in available.claims if not attempt.held), None)
    agent_todo = one_line(f"Task {task.id}: {task.title}") if task else None
    return FiveLines(_goal(summary), question, user_todo, agent_todo, one_line(action, 600))


def _goal(summary: Summary) -> str:
    backlog = summary.readiness.backlog
    stated = _STATED_GOAL.search(backlog.text) or _TITLE.search(backlog.text)
    goal = one_line(stated[1] if stated else f"Finish the backlog of {summary.project.root.name}", 200)
    return f"{goal} ({len(summary.readiness.done)} of {len({*backlog.done_ids, *backlog.tasks})} tasks done)"


def _about(need: Need) -> str:
    return one_line(f"Task {need.task_id}: {need.reason}" if need.task_id else need.reason, 600)
