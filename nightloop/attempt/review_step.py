"""The critic's review of a change that has passed verify."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import msgspec

from nightloop.agents.review_diff import reviewable, too_long
from nightloop.attempt import clashes, commit_message, probes, strays, verdicts
from nightloop.attempt.context import StepContext
from nightloop.checks.result import CheckResult
from nightloop.gates import secrets
from nightloop.model import steps
from nightloop.model.attempt import OpenReview
from nightloop.model.exceptions import GoBack, NoAnswer, StopRun
from nightloop.model.outcome import Outcome, Rejection, Verdict
from nightloop.state.evidence import VERIFY
from nightloop.state.journal import Journal
from nightloop.system.change import Change
from nightloop.system.text import excerpt, one_line, some

_PROBES_RUN_AGAIN = 3


def review(context: StepContext) -> None:
    if reason := too_long(context.edits.change()):
        advice = "Split the task. If a tool wrote a file, commit a .gitattributes that marks it linguist-generated."
        raise context.end(Outcome.BLOCKED, f"{reason} {advice}")
    clashes.require_no_conflict(context)
    attempt = context.attempt
    verdict, output = _judgment(context)
    if verdict.passed:
        strays.allow_those_listed(context, verdict)
        _keep_what_it_said(context, verdict)
    elif verdict.outcome is Outcome.FAIL:
        raise context.end(Outcome.FAIL, verdict.reason, output=output, probe=verdict.probe)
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


def _judgment(context: StepContext) -> probes.Judgment:
    attempt = context.attempt
    if not (attempt.open_review and attempt.open_review.snapshot == attempt.snapshot):
        attempt.open_review = OpenReview(attempt.snapshot)
    values: dict[str, object] = {
        "diff": reviewable(shown_change(context)),
        "output": excerpt(context.evidence.read(VERIFY), 6000),
        "flags": attempt.flags,
        "findings": _own_findings(context),
        "outside": strays.of(context),
    }
    ask = partial(_ask, context, attempt.open_review, values)
    judgment = probes.judge(ask, partial(_run_probe, context), attempt.open_review.verdicts)
    attempt.open_review = None
    return judgment


def _own_findings(context: StepContext) -> list[dict[str, str]]:
    """Only the critic's own, since the others can quote an agent. Each has the `result` of its probe on this change."""
    own = [it for it in context.history.rejections if it.stage == context.step.stage and it.outcome is Outcome.FAIL]
    own = [it for it in own if not (it.judged and it.judged.is_repeat)]
    scripts = [it.probe for it in own if it.probe and context.access == "test"][-_PROBES_RUN_AGAIN:]
    results = {script: str(_run_probe(context, script)) for script in dict.fromkeys(scripts)}
    return [msgspec.to_builtins(it) | {"result": results.get(it.probe, "")} for it in own]


def _ask(context: StepContext, so_far: OpenReview, values: dict[str, object], unproven: dict[str, str]) -> Verdict:
    """A timeout may come from the service, or from what the critic ran. Where it may be the latter, it is told once."""
    while True:
        again = context.tools.agents.postscript(timed_out=so_far.timed_out, unproven=unproven)
        answer = context.ask(again, **values)
        if answer.kind != "timeout" or context.access != "test" or answer.held_up_by == "service":
            return context.verdict_from(answer)
        if so_far.timed_out and answer.held_up_by == "commands":
            advice = "See whether the change hangs, or raise that limit, and retry."
            raise context.end(Outcome.BLOCKED, f"The critic ran out of time twice. {answer.text} {advice}")
        if so_far.timed_out:
            raise NoAnswer(f"The {context.step.stage} gave no answer, or what it ran hangs: {answer.text}")
        so_far.timed_out = answer.text
        Journal(context.tools.project).save(context.attempt)


def _run_probe(context: StepContext, script: str) -> CheckResult:
    attempt = context.attempt
    Journal(context.tools.project).save(attempt)  # It holds the verdict, which a kill must not have us pay for again.
    with context.timed(steps.PROBE) as event:
        result = context.tools.checks.probe(context.workspace, attempt.snapshot, script, attempt.task.verify)
        event["outcome"] = "failed" if result.problem else "passed"
    return result


def _keep_what_it_said(context: StepContext, approval: Verdict) -> None:
    attempt, tools = context.attempt, context.tools
    attempt.review, attempt.unchecked = one_line(approval.reason, 1000), one_line(approval.unchecked, 600)
    attempt.summary = one_line(approval.summary, 1200)
    if attempt.summary or approval.kind:
        paths = context.edits.change().paths
        facts = commit_message.CommitFacts(attempt.task, attempt.key, paths, attempt.summary, approval.kind)
        context.workspace.restore(attempt.snapshot, attempt.base)  # The critic's copy has none of the user's hooks.
        prepare = partial(context.workspace.prepare, attempt.snapshot, attempt.base)
        with suppress(StopRun):  # The hooks have taken the message without the critic's words.
            attempt.message = commit_message.compose(tools, facts, context.workspace, prepare)
