"""`report --pr`: what a reviewer needs, and nothing private."""

from nightloop.errors import UserError
from nightloop.model import steps
from nightloop.model.landed_location import Place
from nightloop.queries import commits
from nightloop.system.git import Repo
from nightloop.views import formatting, last_look, redaction
from nightloop.views.markdown import report
from nightloop.views.summary import Landed, Summary

_UNFINISHED_LISTED = 20


def body(summary: Summary, base: str = "") -> str:
    def safe(text: str) -> str:
        return report.escape(redaction.shareable(text, summary.project.root))

    def item(landed: Landed) -> str:
        attempt, row = landed.attempt, summary.rows.get(landed.attempt.task_id)
        verify = row.task.verify if row and row.landing is attempt else ()
        lines = [f"Verified with {safe(f'`{command}`')}" for command in verify]
        if measured := attempt.end.get("details", {}).get("why"):
            lines.append(f"Measured: {safe(measured)}")
        if not any(stage["stage"] == steps.REVIEW.stage for stage in attempt.stages):
            lines.append("No critic reviewed it")
        return report.landed_item(landed, safe) + "".join(f"\n  - {line}" for line in lines)

    landed = _on_this_branch(summary, base)
    if not landed:
        raise UserError(
            "No task has landed on this branch since its base. Switch to the night's branch, or set --base."
        )
    # A reason can quote an agent or a command's output, so only the state is given.
    rows = [row for row in summary.rows.values() if row.state != "done"]
    unfinished = [
        f"Task {row.task.id}: {safe(row.task.title)} ({row.label})"
        + "".join(f"\n  - Note: {safe(note)}" for note in row.open_notes)
        for row in rows[:_UNFINISHED_LISTED]
    ]
    if len(rows) > _UNFINISHED_LISTED:
        unfinished.append(f"and {len(rows) - _UNFINISHED_LISTED} more")
    one_each = "" if any(summary.readiness.location(it.attempt).shares_commit for it in landed) else ", one commit each"
    ids = {it.attempt.id for it in landed}
    looks = [look for look in summary.log.last_looks.values() if not ids.isdisjoint(look.attempts)]
    # The label keeps a model's first word from being read as a heading or a list.
    summaries = "".join(f"\nSummary: {safe(text)}\n" for text in map(last_look.summary, looks) if text)
    return (
        f"Nightloop landed {formatting.count(len(landed), 'task')}{one_each}.\n"
        + summaries
        + report.section("Last look", map(safe, last_look.for_reviewers(looks[-1]) if looks else ()))
        + report.section("Changes", map(item, landed))
        + report.section("Decided during the run", map(safe, _decisions(summary, landed)))
        + report.section("Not done", unfinished)
    )


def _decisions(summary: Summary, landed: list[Landed]) -> list[str]:
    """The proposals that the runner carried out on the way to these landings."""
    task_ids = {it.attempt.task_id for it in landed}
    events = [
        event for task_id in summary.log.by_task for it in summary.log.current_attempts(task_id) for event in it.applied
    ]
    ours = (event for event in events if task_ids & {event["task_id"], *event.get("tasks", ())})
    return list(dict.fromkeys(map(formatting.applied, ours)))


def _on_this_branch(summary: Summary, base: str) -> list[Landed]:
    """The landings that the checked-out branch has and `base` lacks. With no base to compare with, the last night's."""
    repo = Repo(summary.project.root)
    usual = (name for name in ("origin/HEAD", "main", "master") if name != repo.branch() and repo.resolve(name))
    base = base or next(usual, "")
    if not base:
        return [it for it in summary.landed if summary.readiness.location(it.attempt).place is not Place.ELSEWHERE]
    base_commit = repo.resolve(f"{' '.join(base.split())}^0")
    if not base_commit:
        raise UserError(f"There is no branch {base}. Give --base the branch that this one merges into.")
    added = {commit.id for commit in commits.between(repo, base_commit, "HEAD")}
    return [landed for landed in summary.still_landed(summary.log.landings) if landed.commit in added]
