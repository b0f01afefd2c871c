"""What becomes of the paths that a change touches outside its task's Files."""

from contextlib import suppress

from nightloop.attempt import widening
from nightloop.attempt.context import StepContext
from nightloop.attempt.widening import ForTheOwner
from nightloop.backlog.scope import covers
from nightloop.backlog.task import Task
from nightloop.gates import scope
from nightloop.model.exceptions import AttemptEnded
from nightloop.model.outcome import EndedAt, Outcome, Proposal, Verdict
from nightloop.system.text import some


def of(context: StepContext, task: Task | None = None) -> list[str]:
    findings = scope.check(task or context.attempt.task, context.edits.change())
    return [path for finding in findings for path in finding.paths]


def drop_leftovers(context: StepContext) -> bool:
    """Takes out the strays that verify itself writes, which are nobody's fault. Returns whether there were any."""
    if leftovers := [path for path in of(context) if covers(written_by_verify(context), path)]:
        context.edits.set_snapshot(context.edits.tree_without(leftovers))
    return bool(leftovers)


def written_by_verify(context: StepContext) -> list[str]:
    """On the base. Finding that out can cost a run, so ask only about a path that is in doubt."""
    attempt, workspace = context.attempt, context.workspace
    if attempt.verify_writes is None:
        try:
            attempt.verify_writes = context.tools.checks.leftovers(workspace, attempt.base, attempt.task.verify)
        finally:  # In visible mode the agent goes on editing here.
            workspace.restore(attempt.snapshot or attempt.base)
    return attempt.verify_writes


def put_back_what_no_critic_can_allow(context: StepContext) -> None:
    """A folder that the runner added to Files may hold a reserved path, so this starts from the owner's own Files."""
    beyond = of(context, widening.as_the_owner_wrote_it(context))
    refused = beyond if len(beyond) > widening.MOST_PATHS else widening.reserved_among(context, beyond)
    if not widening.is_on(context):
        refused = sorted({*refused, *of(context)})
    if refused:
        raise _put_back(context, refused)


def allow_those_listed(context: StepContext, approval: Verdict) -> None:
    listed = widening.new_entries(context.attempt.task, approval.files)
    if allowed := [path for path in of(context) if path in listed]:
        with suppress(ForTheOwner):  # They stay outside Files then.
            widening.widen(context, allowed, approval.reason)


def put_back_the_rest(context: StepContext) -> None:
    """A step of its own, so that it is taken even when the review is skipped."""
    if strays := of(context):
        raise _put_back(context, strays)


def _put_back(context: StepContext, strays: list[str]) -> AttemptEnded:
    attempt = context.attempt
    if again := [path for path in strays if path in context.history.strays]:
        reason = f"Two attempts needed paths outside the task's Files: {some(again)}."
        proposal = Proposal(files=strays, plan=attempt.plan)
        return context.end(Outcome.SCOPE_EXPAND, reason, EndedAt.SCOPE, proposal=proposal, strays=strays)
    tree = context.edits.tree_without(strays)
    repair = context.repo.commit(tree, attempt.base, f"Task {attempt.task.id}, less its stray paths")
    reason = f"It changes paths outside the task's Files: {some(strays)}. They were put back."
    return context.end(Outcome.FAIL, reason, EndedAt.SCOPE, strays=strays, repair=repair)
