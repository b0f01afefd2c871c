"""The critic's review of a change that has passed verify."""

from dataclasses import replace

from nightloop.agents.review_diff import reviewable, too_long
from nightloop.attempt import clashes, strays, verdicts
from nightloop.attempt.context import StepContext
from nightloop.gates import secrets
from nightloop.model import steps
from nightloop.model.exceptions import GoBack
from nightloop.model.outcome import Outcome, Rejection
from nightloop.state.evidence import VERIFY
from nightloop.system.change import Change
from nightloop.system.text import excerpt, some


def review(context: StepContext) -> None:
    if reason := too_long(context.edits.change()):
        advice = "Split the task. If a tool wrote a file, commit a .gitattributes that marks it linguist-generated."
        raise context.end(Outcome.BLOCKED, f"{reason} {advice}")
    clashes.require_no_conflict(context)
    diff = reviewable(shown_change(context))
    # Only the critic's own findings, since the others can quote an agent.
    own = [it for it in context.history.rejections if it.stage == context.step.stage and it.outcome is Outcome.FAIL]
    own = [it for it in own if not (it.judged and it.judged.is_repeat)]
    output = excerpt(context.evidence.read(VERIFY), 6000)
    attempt = context.attempt
    verdict = context.verdict(diff=diff, output=output, flags=attempt.flags, findings=own, outside=strays.of(context))
    if verdict.passed:
        strays.allow_those_listed(context, verdict)
    elif not (added := verdicts.act_on(context, verdict)):  # It wants more work on paths that are in Files already.
        raise context.end(Outcome.FAIL, verdict.reason)
    elif set(added) <= set(context.edits.change().paths):  # The work is there, but the critic has not passed it yet.
        raise GoBack(steps.REVIEW)
    else:
        reason = f"{verdict.reason}\nThe task's Files now include {some(added, len(added))}."
        attempt.sent_back = Rejection(verdict.outcome, context.step.stage, reason)
        raise GoBack(steps.IMPLEMENT)


def shown_change(context: StepContext) -> Change:
    change = replace(context.edits.change(), secrets=context.workspace.config.sandbox.secrets)
    return secrets.hidden_in(context.attempt.task, change)
