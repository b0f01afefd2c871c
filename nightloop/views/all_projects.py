"""One queue of all the user's projects, the most urgent first."""

from typing import Any, NamedTuple

from nightloop.errors import UserError, aim_advice, command, program
from nightloop.state import registry
from nightloop.state.project import Project
from nightloop.system.text import one_line
from nightloop.views import formatting
from nightloop.views.summary import Summary
from nightloop.views.terminal import status_screen

_COLOURS = {"high": "red", "medium": "yellow", "low": "cyan", "none": "green"}  # in order of urgency
_FORGET = "status --forget-missing"
_WAITS = {
    "user": "waits on you",
    "agent": "waits on the agent",
    "limit": "waits on a usage limit",
    "evidence": "waits on outside evidence",
    "nobody": "waits on nobody",
}


class ProjectStatus(NamedTuple):
    project: Project
    waits_on: str
    severity: str
    health: str
    reason: str
    next_command: str
    # Not the summary itself, or every project's events would be in memory at once.
    account: str = ""  # the last run and the tally; empty if the project cannot be read
    experiment: dict[str, Any] | None = None

    @property
    def waits(self) -> str:
        return _WAITS[self.waits_on]

    def action(self, *, anywhere: bool = False) -> str:
        if self.health == "missing":
            return f"{program(anywhere=anywhere)} {_FORGET}"
        return formatting.aimed(self.next_command, self.project, anywhere=anywhere)


def queue() -> list[ProjectStatus]:
    aim_advice(None)  # each project's advice is aimed at that project
    return sorted(map(standing, registry.projects()), key=lambda it: list(_COLOURS).index(it.severity))


def standing(project: Project) -> ProjectStatus:
    try:
        if not project.state.is_dir():
            reason = "Its folder has gone, or is not mounted."
            return ProjectStatus(project, "nobody", "none", "missing", reason, command(_FORGET))
        summary = Summary(project)
        need = summary.needs[0] if summary.needs else None
    except (UserError, OSError) as error:
        return ProjectStatus(project, "user", "high", "unreadable", one_line(str(error)), command("doctor"))
    reason = next(status_screen.waiting(summary)) if summary.limits else ""
    if need:
        more = f" ({len(summary.needs) - 1} more need you)" if summary.needs[1:] else ""
        reason = one_line(f"Task {need.task_id}: {need.reason}" if need.task_id else need.reason, 200) + more
    return ProjectStatus(
        project,
        summary.waits_on,
        summary.severity,
        summary.health,
        reason,
        summary.next_command,
        account=f"{formatting.last_run(summary)} {formatting.tally(summary)}",
        experiment=summary.experiment.data() if summary.experiment else None,
    )


def render(standings: list[ProjectStatus], width: int) -> str:
    blocks = []
    for it in standings:
        heading = status_screen.fit(f"{it.project.root.name}: {it.waits}, severity {it.severity}", width)
        lines = [status_screen.paint(heading, fg=_COLOURS[it.severity], bold=True)]
        lines += status_screen.wrap(it.account, width, "  ", 2)
        lines += [*status_screen.wrap(it.reason, width, "  ", 2), "  " + status_screen.paint(it.action(), fg="cyan")]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks) or f"No project yet. `{command('init')}` sets one up."
