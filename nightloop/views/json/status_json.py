"""`status --json`: safe to share, with no transcript, secret or absolute path."""

from typing import Any

from nightloop.queries.attempt_log import Run
from nightloop.state.json_files import VERSION
from nightloop.state.project import Project
from nightloop.state.rewards import Reward
from nightloop.views import redaction
from nightloop.views.all_projects import ProjectStatus
from nightloop.views.summary import Summary
from nightloop.views.task_rows import Row

_ATTENTION = ("waits_on", "severity", "health", "next_command")


def queue(standings: list[ProjectStatus]) -> Any:
    projects = [redaction.cleaned(_standing(it), it.project.root) for it in standings]
    return {"version": VERSION, "projects": projects}


def reward(project: Project, judgment: Reward, *, appended: bool) -> Any:
    return redaction.cleaned({"version": VERSION, "appended": appended, **judgment._asdict()}, project.root)


def status(summary: Summary) -> Any:
    data = {
        "version": VERSION,
        "project": summary.project.root.name,
        **{key: getattr(summary, key) for key in _ATTENTION},
        "running": summary.live,
        "paused": summary.control.paused,
        "limits": summary.limits,
        "counts": {state: summary.counts[state] for state in ("pending", "running", "done", "blocked", "skipped")},
        "needs": [need._asdict() for need in summary.needs],
        "night": {
            "landed": [it.attempt.task_id for it in summary.landed],
            "attempts": len(summary.night),
            "tokens": summary.tokens,
        },
        "tasks": [_task(row) for row in summary.rows.values()],
        "experiment": summary.experiment and summary.experiment.data(),
        "runs": [_run(run) for run in list(summary.past.runs.values())[-20:]],
        "rewards": [reward._asdict() for reward in summary.rewards[-20:]],
    }
    return redaction.cleaned(data, summary.project.root)


def _standing(it: ProjectStatus) -> dict[str, Any]:
    named = {"id": it.project.private.name, "project": it.project.root.name}
    return named | {key: getattr(it, key) for key in ("reason", "experiment", *_ATTENTION)}


def _task(row: Row) -> dict[str, Any]:
    task, landing = row.task, row.landing
    return {
        "id": task.id,
        "title": task.title,
        "state": row.state,
        "depends": task.depends,
        "fail_count": task.fail_count,
        "reason": row.reason,
        "commit": (landing and landing.commit) or None,
        "skipped": task.skipped,
        "held": bool(row.held),
        "attempts": len(row.attempts),
        "seconds": round(row.seconds, 3),
        "tokens": row.tokens,
        "size": landing and {key: landing.decision.get(key, 0) for key in ("files", "added", "removed")},
        "flags": landing.flags if landing else [],
    }


def _run(run: Run) -> dict[str, Any]:
    return {
        "id": run.id,
        "branch": run.start.get("branch"),
        "started": run.start["timestamp"],
        "ended": run.end.get("timestamp"),
        "status": run.end.get("status"),
        "exit_code": run.end.get("exit_code"),
    }
