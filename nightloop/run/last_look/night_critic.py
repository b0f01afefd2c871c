"""Asks the night critic. It is given the owner's words and the code, and nothing that an agent said."""

import re
from collections.abc import Sequence
from dataclasses import replace

from nightloop.agents import critics_copy
from nightloop.agents.client import verdict_in
from nightloop.agents.review_diff import reviewable
from nightloop.backlog import Task
from nightloop.gates import secrets
from nightloop.model import steps
from nightloop.model.events import EventName
from nightloop.model.exceptions import NoAnswer
from nightloop.model.last_look import LastLook, NightReview
from nightloop.model.outcome import Verdict
from nightloop.queries import night_work, planning_documents
from nightloop.queries.readiness import Readiness
from nightloop.run.runtime import Runtime
from nightloop.state import task_history
from nightloop.system import diffing
from nightloop.system.text import excerpt, one_line

# In characters. The critic has a shell, so what does not fit is named and can be opened.
_DIFF_SHOWN, _DOCUMENTS_SHOWN, _TASKS_SHOWN = 200_000, 60_000, 120_000
_MOST_OPEN_TASKS, _MOST_IDEAS = 100, 10
_IDEA = re.compile(r"(?:^[ \t>*_-]*|(?<=[.!?] ))(?:IDEA|NOTE)[*_]*:[*_]*(.*)", re.MULTILINE)


def ask(runtime: Runtime, look: LastLook, readiness: Readiness) -> NightReview:
    """Raises StopRun at a limit, or when the run's tokens are spent."""
    runtime.stop.check()
    values = _values(runtime, look, readiness)
    with runtime.pool.take() as workspace:
        critics_copy.prepare(workspace, look.tip, look.base)
        try:
            answer = runtime.agents.ask(steps.NIGHT_CRITIC, values, workspace=workspace)
        except NoAnswer as error:
            return NightReview(no_answer=str(error))
    if answer.kind != "answer":
        return NightReview(no_answer=f"The {steps.NIGHT_CRITIC.stage} gave no answer: {one_line(answer.text)}")
    return _review_in(verdict_in(answer))


def _review_in(verdict: Verdict) -> NightReview:
    """A critic that passes the night has found no defect, so any tasks that it gives are ideas."""
    ideas = _IDEA.findall(verdict.reason)
    if verdict.passed:
        ideas += [": ".join(filter(None, [task.title, task.description])) for task in verdict.tasks]
    return NightReview(
        passed=verdict.passed,
        summary=one_line(verdict.summary, 2000),
        findings=one_line(_IDEA.sub("", verdict.reason), 2000),
        unchecked=one_line(verdict.unchecked, 1000),
        ideas=[one_line(idea, 500) for idea in ideas if idea.strip()][:_MOST_IDEAS],
        defects=[] if verdict.passed else verdict.tasks,
    )


def _values(runtime: Runtime, look: LastLook, readiness: Readiness) -> dict[str, object]:
    landed = [it.attempt for it in night_work.landed(runtime.repo, readiness, set(look.attempts))]
    tasks = [readiness.task(it.task_id) or Task(it.task_id, it.title) for it in landed]
    room = _TASKS_SHOWN // max(len(tasks), 1)
    shown, unshown = planning_documents.read(runtime.repo, look.base, _goal(runtime, look, tasks), _DOCUMENTS_SHOWN)
    still_open = [task for task in readiness.backlog.tasks.values() if task.id not in readiness.done]
    return {
        "has_shell": runtime.agents.agent(steps.NIGHT_CRITIC).access == "test",
        "documents": shown,
        "unshown": unshown,
        "tasks": [
            {"text": excerpt(task.text or task.title, room), "notes": task_history.load(runtime.project, task.id).notes}
            for task in tasks
        ],
        "open_tasks": [one_line(f"Task {task.id}: {task.title}") for task in still_open[:_MOST_OPEN_TASKS]],
        "known": [str(red) for red in look.red if red.is_defect or not red.commit],
        "replaced": [str(red) for red in look.broken if not red.is_defect],
        "diff": _diff(runtime, look),
    }


def _goal(runtime: Runtime, look: LastLook, tasks: Sequence[Task]) -> list[str]:
    """The documents that the tasks were made from, or else those that look like the plan. None is the night's own."""
    paths = planning_documents.paths_in(runtime.repo, look.base)
    planned = [
        event.get("paths", []) for event in runtime.tracker.log.other_events if event["event"] == EventName.PLANNED
    ]
    named = [*(planned[-1] if planned else ()), *(task.source.rpartition(" #")[0] for task in tasks)]
    return [path for path in dict.fromkeys(named) if path in paths] or planning_documents.the_plan(paths, has_code=True)


def _diff(runtime: Runtime, look: LastLook) -> str:
    change = replace(diffing.between(runtime.repo, look.base, look.tip), secrets=runtime.sandbox.secrets)
    change = secrets.hidden_in(Task("", ""), change)
    room, too_long = _DIFF_SHOWN, set()
    for entry in sorted((it for it in change.entries if not it.summarised_as), key=lambda it: len(it.patch)):
        room -= len(entry.patch)
        if room < 0:
            too_long.add(entry.path)
    entries = (replace(entry, patch="") if entry.path in too_long else entry for entry in change.entries)
    return reviewable(replace(change, entries=tuple(entries)))
