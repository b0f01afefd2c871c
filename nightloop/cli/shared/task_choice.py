"""Which tasks `accept`, `retry` and `skip` can take together. It goes by what `status` offers for each."""

from nightloop.decisions.tasks import require_undecided
from nightloop.errors import UserError, command
from nightloop.model.actions import Accept, Retry, Skip
from nightloop.views.needs_you import Need
from nightloop.views.summary import Summary

Kind = type[Accept | Retry | Skip]


def every(summary: Summary, kind: Kind) -> list[str]:
    """The tasks that `--all` stands for."""
    return list(dict.fromkeys(need.task_id for need in summary.needs if need.task_id and _fits(summary, kind, need)))


def check(summary: Summary, kind: Kind, task_ids: list[str]) -> None:
    """Raises UserError, with each id that does not fit."""
    offered = {action for need in summary.needs for action in (need.action, need.otherwise)}
    problems = []
    for task_id in task_ids:
        try:
            require_undecided(summary.project, task_id)
        except UserError as error:
            problems.append(str(error))
            continue
        if kind is Accept and Accept(task_id) not in offered and task_id not in summary.readiness.elsewhere:
            problems.append(f"Task {task_id} has no proposal to accept. `{command('status')}` says what it needs.")
    if problems:
        raise UserError("\n".join([*problems, "Nothing was changed."]))


def _fits(summary: Summary, kind: Kind, need: Need) -> bool:
    row = summary.rows[need.task_id]
    if kind is Accept:  # Letting a secret through, waiving a verify and calling a task done each take the task's id.
        return need.kind in ("scope", "split", "repair") and need.action == Accept(need.task_id)
    if (
        kind is Retry
    ):  # A retry would discard a proposal, redo what the user reverted, or run on the setup agent's guess.
        return need.kind in ("failed", "blocked") or (need.kind == "question" and bool(row.attempts))
    return row.state == "blocked" or need.kind == "stranded"
