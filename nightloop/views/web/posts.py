"""What the dashboard does with a form. It calls the code that the commands call."""

from collections.abc import Mapping
from typing import Any

from nightloop import decisions
from nightloop.model.actions import invoke
from nightloop.state import rewards
from nightloop.state.project import Project, StateGone, how_to_recover
from nightloop.system.text import plain
from nightloop.views import command_lines
from nightloop.views.json import status_json
from nightloop.views.markdown import report
from nightloop.views.summary import Summary
from nightloop.views.web import forms

_REWARD_FIELDS = ("decision", "reward", "reason_summary", "follow_up")


def decide(project: Project, name: str, form: Mapping[str, str]) -> dict[str, Any]:
    decision = forms.decision(name, form)
    _prepare(project)
    said = decisions.apply(project, decision)
    report.save(Summary(project))
    return {"message": plain(said)}


def reward(project: Project, form: Mapping[str, str], *, record: bool) -> dict[str, Any]:
    target = form.get("target") or form.get("task_id") or form.get("run", "")
    judgment = rewards.draft(project, target, **{name: form.get(name, "") for name in _REWARD_FIELDS})
    answer = status_json.reward(project, judgment, appended=record)
    if record:
        _prepare(project)
        rewards.record(project, judgment)
        report.save(Summary(project))
        return {**answer, "message": f"Recorded: {judgment}"}
    flags = [f"--{name.replace('_', '-')}={text}" for name in _REWARD_FIELDS if (text := getattr(judgment, name))]
    action = invoke("reward", judgment.task_id or judgment.run, *flags)
    return {**answer, "command": command_lines.from_anywhere(action, project)}


def _prepare(project: Project) -> None:
    if project.has_lost_state():
        raise StateGone(f"The project's state was deleted, so nothing was changed. {how_to_recover()}")
    project.back_up_hand_edits()
