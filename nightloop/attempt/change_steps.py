"""The steps that make a change: choosing its base, planning, implementing, and taking its snapshot."""

from nightloop.agents.replies import reason_for_giving_up, without_notes
from nightloop.attempt import repeats, strays, verdicts, widening
from nightloop.attempt.context import StepContext
from nightloop.model import steps
from nightloop.model.outcome import EndedAt, Outcome
from nightloop.state import progress
from nightloop.state.evidence import PLAN
from nightloop.system import merging
from nightloop.system.change import in_project
from nightloop.system.text import excerpt, one_line
from nightloop.system.workspace.tree import TooLarge

LONGEST_PLAN = 40_000
REJECTIONS_SHOWN = 3


def begin(context: StepContext) -> None:
    repeats.choose_a_new_way(context)
    _start_at_the_tip(context)


def _start_at_the_tip(context: StepContext) -> None:
    """Takes along the change that the last attempt left to repair."""
    attempt, repo = context.attempt, context.repo
    repair = "" if attempt.starts_clean else context.history.repair
    attempt.base = context.tools.tip()
    attempt.first_base = attempt.first_base or attempt.base
    repo.pin(f"bases/{attempt.id}", attempt.base)  # The user may rewrite the branch while the attempt is open.
    if not (repair and repo.resolve(f"{repair}^")):
        return
    tree, conflicts = merging.merge(repo, repair, attempt.base)
    context.edits.set_snapshot(tree)
    _drop_declined_paths(context)
    attempt.inherited, attempt.conflicts = attempt.snapshot, [in_project(repo, path) for path in conflicts]
    if repair == context.history.accepted and not conflicts:
        attempt.mark_finished(steps.PLAN, steps.REVIEW_PLAN, steps.IMPLEMENT)


def plan(context: StepContext) -> None:
    answer = context.ask(
        progress=progress.read(context.tools.project.window_file),
        started=bool(context.attempt.snapshot),
        findings=context.history.rejections[-REJECTIONS_SHOWN:],
    )
    context.attempt.plan = excerpt(context.text_of(answer), LONGEST_PLAN)
    context.evidence.write(PLAN, context.attempt.plan)


def review_plan(context: StepContext) -> None:
    if context.attempt.plan:  # There is none if the attempt began in a run with `--skip plan`.
        verdict = context.verdict(plan=without_notes(context.attempt.plan))
        if not verdict.passed:
            verdicts.act_on(context, verdict)


def implement(context: StepContext) -> None:
    attempt, history = context.attempt, context.history
    _catch_up(context)
    answer = context.ask(
        plan=attempt.plan,
        conflicts=attempt.conflicts,
        findings=[*history.rejections, *filter(None, [attempt.sent_back])][-REJECTIONS_SHOWN:],
        may_widen=widening.is_on(context),
        started=bool(attempt.snapshot),
        checks_have_ci=context.tools.checks.conditions.sets_ci,
        checks=context.tools.settings.checks,
    )
    if not context.edits.are_unsaved():
        # The first time, the user or a disk cleaner may have done it, so the task is not charged.
        outcome = Outcome.FAIL if history.ended(Outcome.VOID, EndedAt.WORKSPACE) else Outcome.VOID
        raise context.end(outcome, "The workspace was deleted while the implementer worked in it.", EndedAt.WORKSPACE)
    if answer.kind != "answer" or reason_for_giving_up(answer.text):
        snapshot(context)  # The attempt is about to end, and the next one should go on from these edits.
    attempt.last_words = one_line(without_notes(context.text_of(answer))[-300:])


def snapshot(context: StepContext) -> None:
    try:
        context.edits.save()
    except TooLarge as error:
        reason = f"{error} Leave generated files out, or have git ignore them."
        raise context.end(Outcome.FAIL, reason, EndedAt.GATES) from error


def _catch_up(context: StepContext) -> None:
    """Work may have landed during the planning. An implementer that starts from it cannot clash with it."""
    attempt = context.attempt
    has_begun = attempt.workspace or attempt.snapshot != attempt.inherited
    if attempt.lands_on_newer_tip and not has_begun and context.tools.tip() != attempt.base:
        attempt.snapshot, attempt.first_base = "", context.history.first_base
        _start_at_the_tip(context)


def _drop_declined_paths(context: StepContext) -> None:
    """A scope proposal keeps its stray paths in case the user accepts them. Those that were not accepted go now."""
    if not context.history.strays:
        return
    if declined := [path for path in strays.of(context) if path in context.history.strays]:
        context.edits.set_snapshot(context.edits.tree_without(declined))
