"""What follows from a critic's verdict other than PASS."""

from nightloop.attempt import widening
from nightloop.attempt.context import StepContext
from nightloop.attempt.widening import ForTheOwner
from nightloop.model.outcome import Outcome, Proposal, Verdict


def act_on(context: StepContext, verdict: Verdict) -> list[str]:
    """Ends the attempt, unless it can go on with wider Files. Then this returns the entries that were added."""
    reason = verdict.reason
    try:
        if verdict.outcome is Outcome.SCOPE_EXPAND and verdict.files and widening.is_on(context):
            if entries := widening.new_entries(context.attempt.task, verdict.files):
                widening.widen(context, entries, reason)
            return entries
        if verdict.outcome is Outcome.SPLIT_TASK:
            widening.split(context, verdict)
            raise context.end(Outcome.SPLIT_TASK, reason, repair="", is_applied=True)
    except ForTheOwner as why:
        reason = f"{why} {reason}".lstrip()
    plan = context.attempt.plan if verdict.outcome is Outcome.SCOPE_EXPAND else ""
    raise context.end(verdict.outcome, reason, proposal=Proposal(files=verdict.files, plan=plan, tasks=verdict.tasks))
