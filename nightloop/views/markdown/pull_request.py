"""`report --pr`: what a reviewer needs, and nothing private."""

from nightloop.errors import UserError
from nightloop.queries.landed import still_on
from nightloop.system.git import Repo
from nightloop.views import formatting, redaction
from nightloop.views.markdown import report
from nightloop.views.summary import Landed, Summary


def body(summary: Summary, base: str = "") -> str:
    def text(raw: str) -> str:
        return report.escape(redaction.shareable(raw, summary.project.root))

    def item(it: Landed) -> str:
        row = summary.rows.get(it.attempt.task_id)
        verify = row.task.verify if row and row.landing is it.attempt else ()
        reviewed = any(stage["stage"] == "impl_critic" for stage in it.attempt.stages)
        lines = [f"Verified with {text(f'`{command}`')}" for command in verify]
        lines += [f"Measured: {text(why)}"] if (why := it.attempt.decision.get("details", {}).get("why")) else []
        lines += [] if reviewed else ["No critic reviewed it"]
        return report.landed(it, text) + "".join(f"\n  - {line}" for line in lines)

    landed = _on_this_branch(summary, base)
    if not landed:
        raise UserError(
            "No task has landed on this branch since its base. Switch to the night's branch, or set --base."
        )
    # A reason can quote an agent or a command's output, so only the state is given.
    left = [
        f"Task {row.task.id}: {text(row.task.title)} ({formatting.state(row)})"
        for row in summary.rows.values()
        if row.state != "done"
    ]
    return (
        f"Nightloop landed {formatting.count(len(landed), 'task')}, one commit each.\n"
        + report.section("Changes", map(item, landed))
        + report.section("Not done", left[:20] + [f"and {len(left) - 20} more"] * (len(left) > 20))
    )


def _on_this_branch(summary: Summary, base: str) -> list[Landed]:
    """By trailer, which a rebase keeps. With no base to compare with, the last night's."""
    repo = Repo(summary.project.root)
    usual = (name for name in ("origin/HEAD", "main", "master") if name != repo.branch() and repo.resolve(name))
    base = base or next(usual, "")
    if not base:
        return summary.landed
    if not (commit := repo.resolve(f"{' '.join(base.split())}^0")):
        raise UserError(f"There is no branch {base}. Give --base the branch that this one merges into.")
    commits = still_on(repo, f"{commit}..HEAD")
    attempts = [attempt for attempt in summary.past.attempts if attempt.decision.get("key") in commits]
    for attempt in attempts:
        attempt.decision["commit_hash"] = commits[attempt.decision["key"]]
    return summary.landings(attempts)
