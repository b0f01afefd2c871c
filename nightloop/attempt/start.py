"""Opens an attempt at a task, with what the task's earlier attempts left for it."""

import os
from typing import Any

from nightloop.backlog.task import Task
from nightloop.model import steps
from nightloop.model.attempt import Attempt
from nightloop.model.events import EventName
from nightloop.state import evidence, task_history
from nightloop.state.event_log import EventLog
from nightloop.state.evidence import Evidence
from nightloop.state.journal import Journal
from nightloop.state.project import Project


def open_attempt[A: Attempt](
    project: Project, events: EventLog, kind: type[A], task: Task, branch: str, **own_fields: Any
) -> A:
    """The caller makes sure, under the project's lock, that the task has no open attempt."""
    with Journal(project).edit() as state:
        if Evidence(project, state.next_id).folder.exists():  # That folder is LoopDex's, or the journal was lost.
            state.next_id = max(evidence.folders(project)) + 1
        history = task_history.of(project, task)
        attempt = kind(
            id=state.next_id,
            key=f"{state.next_id}-{os.urandom(4).hex()}",
            task=task,
            number=max(history.attempts, task.fail_count) + 1,
            branch=branch,
            first_base=history.first_base,
            plan=history.plan,
            agent_notes=history.agent_notes,
            **own_fields,
        )
        if history.plan:
            attempt.mark_finished(steps.PLAN, steps.REVIEW_PLAN)
        state.next_id += 1
        state.put(attempt)
    events.emit(EventName.TASK_SELECTED, **attempt.full_labels)
    return attempt
