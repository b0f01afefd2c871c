"""Chooses the tasks whose evidence a page holds, and reads it."""

from collections.abc import Collection
from typing import NamedTuple

from nightloop.queries.attempt_log import LoggedAttempt
from nightloop.system.text import excerpt
from nightloop.views import attempt_details
from nightloop.views.summary import Summary

_PART_LIMIT, _PAGE_LIMIT = 100_000, 4_000_000  # Characters of evidence.
_COST_OF_AN_ATTEMPT = 10_000  # This bounds the number of folders that are read, however little they hold.


class Tried(NamedTuple):
    attempt: LoggedAttempt
    parts: dict[str, str]


def of_page(summary: Summary) -> dict[str, list[Tried]]:
    """By task id: those that need the user, then the newest, back through earlier nights until the page is full."""
    blocked = [task_id for task_id, row in summary.rows.items() if row.state == "blocked" and not row.skipped]
    newest = (attempt.task_id for attempt in (*reversed(summary.night), *reversed(summary.log.attempts.values())))
    found, room = {}, _PAGE_LIMIT
    for task_id in dict.fromkeys([*blocked, *newest]):
        if room <= 0:
            break
        found[task_id] = tried = _tried(summary, task_id)
        room -= sum(max(_COST_OF_AN_ATTEMPT, sum(map(len, it.parts.values()))) for it in tried)
    return found


def of_tasks(summary: Summary, task_ids: Collection[str]) -> dict[str, list[Tried]]:
    return {task_id: _tried(summary, task_id) for task_id in task_ids}


def _tried(summary: Summary, task_id: str) -> list[Tried]:
    """The newest first. A task that was undone still shows the attempts before that."""
    attempts = summary.log.by_task.get(task_id, [])
    row = summary.rows.get(task_id)
    if row and not (row.attempts or task_id in summary.log.reopened):  # They were at an earlier task with this id.
        return []
    return [Tried(attempt, _parts(summary, attempt)) for attempt in reversed(attempts)]


def _parts(summary: Summary, attempt: LoggedAttempt) -> dict[str, str]:
    parts = attempt_details.parts(summary.project, attempt)
    return {title: excerpt(text, _PART_LIMIT) for title, text in parts.items()}
