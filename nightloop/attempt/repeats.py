"""Keeps a task from spending its attempts on one and the same try."""

from nightloop.attempt import fingerprints
from nightloop.attempt.context import StepContext
from nightloop.model import steps
from nightloop.model.outcome import Outcome
from nightloop.state.journal import Journal

_LAST_ATTEMPTS = 2
_FAILURES_BEFORE_A_CLEAN_START = 2


def recall_verdict(context: StepContext) -> None:
    """A change that was refused on this very tip is not judged again."""
    attempt, tools = context.attempt, context.tools
    digest = fingerprints.of_change(context.repo, attempt, context.history.notes)
    earlier = [
        rejection
        for rejection in context.history.rejections
        # The user may have mended the machine between two runs, which only a command would notice.
        if rejection.judged
        and rejection.judged.digest == digest
        and (rejection.stage == steps.REVIEW.stage or rejection.judged.run == tools.events.run)
    ]
    if not (earlier and attempt.task.fail_count):  # With no failures counted, the user has asked for a retry.
        return
    first = earlier[0]
    others_may_land = any(it.id != attempt.id and not it.held for it in Journal(tools.project).attempts())
    outcome = Outcome.VOID if others_may_land and len(earlier) == 1 else Outcome.FAIL
    said = "The same change was refused on this tip already, so it was not judged again."
    reason = first.reason if said in first.reason else f"{first.reason}\n{said}"
    raise context.end(outcome, reason, first.stage, output=first.output, probe=first.probe, is_repeat=True)


def choose_a_new_way(context: StepContext) -> None:
    """Drops the plan and the change where going on from them has stopped leading anywhere."""
    attempt, history = context.attempt, context.history
    if not (attempt.is_unattended and attempt.task.fail_count and history.rejections):
        return
    if history.accepted and history.accepted == history.repair:
        return
    last, failures = history.rejections[-1], attempt.task.fail_count
    turning_point = max(context.tools.settings.max_attempts - _LAST_ATTEMPTS, _FAILURES_BEFORE_A_CLEAN_START)
    is_stuck = last.judged and last.judged.is_repeat and last.judged.tip == context.repo.tree(context.tools.tip())
    attempt.is_last_resort = failures >= turning_point
    # After a repeat on an older tip, what landed since may be all that the change needed.
    was_waiting = last.judged and last.judged.is_repeat
    if is_stuck or (failures == turning_point and last.outcome is Outcome.FAIL and not was_waiting):
        attempt.starts_clean, attempt.plan, attempt.agent_notes = True, "", []
        attempt.repeat(steps.PLAN, steps.REVIEW_PLAN)
