"""The steps that check a change, cheapest first: gates, commit hooks and verify."""

from dataclasses import replace
from functools import partial

from nightloop import gates
from nightloop.agents.review_diff import reviewable
from nightloop.attempt import clashes, commit_message, strays
from nightloop.attempt.context import StepContext
from nightloop.attempt.old_code import OldCode
from nightloop.attempt.review_step import shown_change
from nightloop.backlog.task import Task
from nightloop.checks.result import CheckResult, failure, without_timings
from nightloop.gates.finding import Effect, Finding
from nightloop.gates.not_in_diff import may_be_wanted
from nightloop.model import steps
from nightloop.model.exceptions import AttemptEnded, StopRun
from nightloop.model.outcome import EndedAt, Outcome, Proposal, RefusedSecrets
from nightloop.state.evidence import DIFF, VERIFY
from nightloop.system.change import LONGEST_DIFF, in_project, with_contents
from nightloop.system.text import excerpt, one_line, quoted_output
from nightloop.system.workspace import git_filters, hooks
from nightloop.system.workspace.dependencies import SetupFailed

_MOST_FLAGS = 40


def gate(context: StepContext) -> None:
    attempt = context.attempt
    # Resetting the workspace to the snapshot removes just the files that git ignores.
    removed = [in_project(context.repo, path) for path in context.workspace.restore(attempt.snapshot or attempt.base)]
    wanted = [path for path in removed if may_be_wanted(attempt.task, path)]
    ignored = tuple(path for path in wanted if path not in strays.written_by_verify(context))
    workspace = context.workspace
    change = with_contents(context.edits.change(), workspace.tree.git)
    filters = tuple(git_filters.commands(context.repo).values())
    known, overruled = workspace.config.sandbox.secrets, tuple(context.history.overruled)
    checks = tuple(context.tools.settings.checks)
    change = replace(change, ignored=ignored, secrets=known, filters=filters, overruled=overruled, checks=checks)
    findings = gates.inspect(attempt.task, change)
    known.learn((value for finding in findings for value in finding.secrets), source="")  # A check may print them.
    flags = [finding for finding in findings if finding.effect is Effect.FLAG]
    attempt.size = change.size
    attempt.flags = list(dict.fromkeys(one_line(flag.message) for flag in flags))[:_MOST_FLAGS]
    attempt.verify_hints = [one_line(flag.message) for flag in flags if flag.may_fail_verify]
    if refusals := [finding for finding in findings if finding.effect is Effect.DISCARD]:
        raise _refused(context, refusals)
    context.evidence.write(DIFF, excerpt(reviewable(shown_change(context)), 4 * LONGEST_DIFF))

    is_untouched = attempt.snapshot in ("", attempt.inherited)
    asked_a_question = is_untouched and attempt.last_words.endswith("?")
    if repairs := [finding.message for finding in findings if finding.effect is Effect.REPAIR]:
        raise context.end(Outcome.FAIL, " ".join(repairs), EndedAt.GATES)
    if strays.drop_leftovers(context):
        gate(context)
        return
    strays.put_back_what_no_critic_can_allow(context)
    if asked_a_question:
        raise context.end(Outcome.BLOCKED, attempt.last_words, steps.IMPLEMENT.stage)
    if not change.entries:
        raise _no_change(context)


def commit_hooks(context: StepContext) -> None:
    attempt, workspace = context.attempt, context.workspace
    if hooks.installed(workspace, "pre-commit"):
        output, may_pass_again = _pre_commit_failure_with_change(context, alone=False)
        if output is not None and may_pass_again:
            output, _ = _pre_commit_failure_with_change(context, alone=True)
        if output is not None:
            workspace.prepare(attempt.base)
            without_change, _ = _pre_commit_failure(context, alone=True)
            if without_change is not None and without_timings(without_change) == without_timings(output):
                said = one_line(without_change[-400:], 400)
                raise StopRun(f"The pre-commit hook fails without the change too: {said} Fix that.")
            raise context.end(
                Outcome.FAIL, f"The pre-commit hook failed: {one_line(output[-400:], 400)}", output=output
            )
    attempt.message = _commit_message(context)


def _commit_message(context: StepContext) -> str:
    attempt, tools = context.attempt, context.tools

    def compose(task: Task) -> str:
        prepare = partial(_check_out, context, head=attempt.base)
        facts = commit_message.CommitFacts(task, attempt.key, context.edits.change().paths)
        return commit_message.compose(tools, facts, context.workspace, prepare)

    try:
        return compose(attempt.task)
    except StopRun as refusal:
        compose(replace(attempt.task, title=commit_message.PLAIN_TITLE))  # If this is refused too, the run does stop.
        raise context.end(Outcome.BLOCKED, f"Reword its title, or see to the hook. {refusal}") from refusal


def verify(context: StepContext) -> None:
    attempt, old_code = context.attempt, OldCode(context)
    attempt.proof = ""
    clashes.require_no_conflict(context)
    with old_code.started():
        _check_out(context)
        results = _run_verify(context, attempt.snapshot)
        output = "\n".join(map(str, results))
        context.evidence.write(VERIFY, output)
        if failed := failure(results):
            reason = "\n".join([f"Verify failed: {failed.reason}", *attempt.verify_hints])
            raise context.end(Outcome.FAIL, reason, output=failed.output)
        if finding := old_code.judge(results):
            context.evidence.write(VERIFY, f"{output}\n[The runner: {finding}]\n")
    attempt.flags += context.tools.checks.flags_for(context.repo.tree(attempt.snapshot))
    for result in results:
        if result.advice:
            attempt.flags.append(f"`{result.command}` passed, and may have skipped something. {result.advice}")
        if result.counts and not result.counts.ran:
            attempt.flags.append(f"`{result.command}` ran no tests")
    attempt.flags = list(dict.fromkeys(attempt.flags))


def _refused(context: StepContext, refusals: list[Finding]) -> AttemptEnded:
    """The next attempt starts clean, and is told why. If that one adds a secret too, the user decides."""
    reason = " ".join(list(dict.fromkeys(finding.message for finding in refusals))[:10])
    fingerprints = [finding.fingerprint for finding in refusals]
    if not all(fingerprints):
        return context.end(Outcome.FAIL, reason, EndedAt.GATES, repair="")
    outcome = Outcome.BLOCKED if context.history.proposal.refused else Outcome.FAIL
    proposal = Proposal(refused=RefusedSecrets(context.attempt.snapshot, fingerprints))
    return context.end(outcome, reason, EndedAt.GATES, repair="", proposal=proposal)


def _no_change(context: StepContext) -> AttemptEnded:
    attempt = context.attempt
    # A revision's verify passes from the start, and says nothing of whether it is done.
    if not (attempt.task.revises or failure(_run_verify(context, attempt.base))):
        reason = "Nothing was changed, and verify passes already. Was it finished before?"
        return context.end(Outcome.NO_CHANGE, reason, EndedAt.GATES)
    unchanged = "The implementer changed nothing."
    was_told = any(last.reason.startswith(unchanged) for last in context.history.rejections[-1:])
    if was_told and attempt.last_words and not attempt.flags:  # However it words it, it cannot go on alone.
        return context.end(Outcome.BLOCKED, attempt.last_words, steps.IMPLEMENT.stage)
    said = [f"It said: {attempt.last_words}"] if attempt.last_words else []
    return context.end(Outcome.FAIL, " ".join([unchanged, *attempt.flags, *said]), EndedAt.GATES)


def _pre_commit_failure_with_change(context: StepContext, *, alone: bool) -> tuple[str | None, bool]:
    """The hook's output if it failed, and whether that may not count. Its edits join the change, and face the gates."""
    before = context.attempt.snapshot
    _check_out(context, head=context.attempt.base)
    output, had_company = _pre_commit_failure(context, alone=alone)
    context.edits.take_snapshot()
    edited = context.attempt.snapshot != before  # A formatter fails when it has fixed something, and then passes.
    if edited:
        gate(context)
    return output, edited or had_company


def _pre_commit_failure(context: StepContext, *, alone: bool) -> tuple[str | None, bool]:
    """Runs the hook on what the workspace holds. Returns its output if it failed, and whether a check ran beside it."""
    checks, timeout = context.tools.checks, context.tools.settings.verify_timeout
    with checks.turns.take("pre-commit", alone=alone, services=True) as turn, context.timed():
        result = hooks.run(context.workspace, "pre-commit", timeout=timeout, network=checks.network)
    checks.note_services(result.services)
    passed = result.ok and not result.advice  # Many hooks pass when they cannot read their rules.
    return None if passed else quoted_output(f"{result.stdout}{result.advice}"), turn.had_company


def _check_out(context: StepContext, head: str = "") -> None:
    """Set-up worked on the base, so if it fails now, the change has broken it."""
    try:
        context.workspace.prepare(context.attempt.snapshot, head)
    except SetupFailed as error:
        raise context.end(Outcome.FAIL, str(error), EndedAt.SETUP, output=quoted_output(error.output)) from error


def _run_verify(context: StepContext, commit: str) -> list[CheckResult]:
    attempt = context.attempt
    with context.timed(steps.VERIFY) as event:
        results = context.tools.checks.run(
            context.workspace, commit, [attempt.task.verify], is_base=commit == attempt.base
        )
        event["outcome"] = "failed" if failure(results) else "passed"
    return results
