"""`status --json`: safe to share, with no transcript, secret or absolute path."""

from typing import Any

from nightloop.model.last_look import LastLook, NightReview
from nightloop.queries.attempt_log import REMARKS, LoggedRun
from nightloop.state.json_files import VERSION
from nightloop.state.project import Project
from nightloop.state.rewards import Reward
from nightloop.views import command_lines, redaction, sentences
from nightloop.views.all_projects import ProjectStatus
from nightloop.views.needs_you import Need
from nightloop.views.summary import Summary
from nightloop.views.task_rows import TaskRow


def all_projects(statuses: list[ProjectStatus]) -> Any:
    projects = [redaction.cleaned(_project(status), status.project.root) for status in statuses]
    return {"version": VERSION, "projects": projects}


def reward(project: Project, judgment: Reward, *, appended: bool) -> Any:
    return redaction.cleaned({"version": VERSION, "appended": appended, **judgment._asdict()}, project.root)


def status(summary: Summary) -> Any:
    data = {
        "version": VERSION,
        "project": summary.project.root.name,
        **_urgency(summary),
        "running": summary.live,
        "paused": summary.control.paused,
        "limits": summary.limits,
        "counts": {state: summary.counts[state] for state in ("pending", "running", "done", "blocked", "skipped")},
        "needs": [_need(need) for need in summary.needs],
        "withheld": summary.undecided_variables,
        "night": {
            "landed": [landed.attempt.task_id for landed in summary.landed],
            "attempts": len(summary.night),
            "decided": sentences.decided(summary),
            "tokens": summary.tokens,
            "summary": sentences.nights_summary(summary),
        },
        "last_look": summary.last_look and _last_look(summary.last_look),
        "tasks": [_task(row) for row in summary.rows.values()],
        "experiment": summary.experiment and summary.experiment.brief(),
        "runs": [_run(run) for run in list(summary.log.runs.values())[-20:]],
        "rewards": [reward._asdict() for reward in summary.rewards[-20:]],
    }
    return redaction.cleaned(data, summary.project.root)


def _urgency(of: Summary | ProjectStatus) -> dict[str, str]:
    next_command = command_lines.in_project(of.next_action)
    return {"waits_on": of.waits_on, "severity": of.severity, "health": of.health, "next_command": next_command}


def _project(status: ProjectStatus) -> dict[str, Any]:
    named = {"id": status.project.private.name, "project": status.project.root.name}
    return {**named, "reason": status.reason, "experiment": status.experiment, **_urgency(status)}


def _need(need: Need) -> dict[str, Any]:
    return {
        "kind": need.kind,
        "reason": need.reason,
        "command": command_lines.in_project(need.action),
        "task_id": need.task_id,
        "title": need.title,
        "otherwise": command_lines.in_project(need.otherwise) if need.otherwise else "",
        "details": need.details,
    }


def _task(row: TaskRow) -> dict[str, Any]:
    task, landing, cost = row.task, row.landing, row.cost
    return {
        "id": task.id,
        "title": task.title,
        "state": row.state,
        "depends": task.depends,
        "fail_count": task.fail_count,
        "reason": row.reason,
        "commit": row.commit or None,
        "skipped": row.skipped,
        "held": bool(row.held),
        "attempts": len(row.attempts),
        "seconds": round(cost.seconds, 3),
        "tokens": cost.tokens,
        "size": landing and {key: landing.end.get(key, 0) for key in ("files", "added", "removed")},
        "flags": landing.flags if landing else [],
        "notes": landing.notes if landing else row.open_notes,
        **{name: landing.remarks.get(name, "") if landing else "" for name in REMARKS},
    }


def _last_look(look: LastLook) -> dict[str, Any]:
    review = look.review or NightReview()
    return {
        "finished": look.is_over,
        "base": look.base,
        "checked": look.checked or None,
        "red": [
            {
                "commands": red.commands,
                "reason": str(red),
                "commit": red.commit or None,
                "task_id": red.task_id or None,
                "repair": red.repair or None,
            }
            for red in look.red
        ],
        "flaky": look.flaky,
        "no_answer": review.no_answer,
        "review": review.findings,
        "unchecked": review.unchecked,
        "ideas": review.ideas,
        "tasks": look.tasks,
        "unwritten": look.unwritten,
    }


def _run(run: LoggedRun) -> dict[str, Any]:
    return {
        "id": run.id,
        "branch": run.branch or None,
        "started": run.start["timestamp"],
        "ended": run.end.get("timestamp"),
        "status": run.end.get("status"),
        "exit_code": run.end.get("exit_code"),
    }
