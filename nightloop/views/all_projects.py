"""The state of each of the user's projects, the most urgent first."""

import os
from typing import Any

from msgspec import Struct, structs

from nightloop.errors import UserError, aim_advice
from nightloop.model.actions import Action, invoke
from nightloop.state import known_projects
from nightloop.state.project import FOLDER, Project
from nightloop.system.text import one_line
from nightloop.views import sentences
from nightloop.views.summary import Summary

_MOST_URGENT_FIRST = ("high", "medium", "low", "none")
_WAITS = {
    "user": "waits on you",
    "agent": "waits on the agent",
    "limit": "waits on a usage limit",
    "evidence": "waits on outside evidence",
    "nobody": "waits on nobody",
}


class ProjectStatus(Struct):
    """It keeps no Summary, or the events of every project would be in memory at once."""

    project: Project
    waits_on: str
    severity: str
    health: str
    reason: str
    next_action: Action
    overview: str = ""  # The last run and the tally. Empty if the project cannot be read.
    experiment: dict[str, Any] | None = None
    name: str = ""  # It tells the project from the user's others.

    @property
    def waits(self) -> str:
        return _WAITS[self.waits_on]

    @property
    def is_missing(self) -> bool:
        return self.health == "missing"


def by_urgency() -> list[ProjectStatus]:
    aim_advice(None)  # An error about one project must not name the project that the user gave with --project.
    known = known_projects.projects()
    statuses = [structs.replace(_status(project), name=name(project, known)) for project in known]
    return sorted(statuses, key=lambda status: (_MOST_URGENT_FIRST.index(status.severity), status.is_missing))


def name(project: Project, known: list[Project]) -> str:
    """Its folder's name, with as many of the folders above as it takes to tell it from the others."""
    parts, others = project.root.parts, [it.root.parts for it in known if it.root != project.root]
    depth = 1
    while any(other[-depth:] == parts[-depth:] for other in others):
        depth += 1
    return os.path.join(*parts[-depth:])


def _status(project: Project) -> ProjectStatus:
    try:
        if project.root.is_dir() and project.has_lost_state():
            reason = f"Its {FOLDER}/ was deleted, and Nightloop has a copy."
            return ProjectStatus(project, "user", "high", "unreadable", reason, invoke("recover"))
        if not project.state.is_dir():
            reason = (
                "Its folder has gone, or is not mounted, so nothing runs there. If you moved it, the next `run` or "
                "`dashboard` in the new place lists it again. Then have this entry forgotten."
            )
            return ProjectStatus(project, "user", "high", "missing", reason, invoke("status", "--forget-missing"))
        summary = Summary(project)
        reason = _reason(summary)
    except (UserError, OSError) as error:
        return ProjectStatus(project, "user", "high", "unreadable", one_line(str(error)), invoke("doctor"))
    return ProjectStatus(
        project,
        summary.waits_on,
        summary.severity,
        summary.health,
        reason,
        summary.next_action,
        overview=f"{sentences.last_run(summary)} {sentences.tally(summary)}",
        experiment=summary.experiment.brief() if summary.experiment else None,
    )


def _reason(summary: Summary) -> str:
    if not summary.needs:
        return next(sentences.waiting(summary)) if summary.limits else ""
    first, *others = summary.needs
    reason = one_line(f"Task {first.task_id}: {first.reason}" if first.task_id else first.reason, 200)
    return f"{reason} ({len(others)} more need you)" if others else reason
