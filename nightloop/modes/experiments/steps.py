"""The steps that only an experiment's attempt takes: a hypothesis before the change, and a measurement after it."""

import time

from nightloop.attempt.change_steps import LONGEST_PLAN
from nightloop.attempt.context import StepContext
from nightloop.backlog.scope import covers
from nightloop.errors import command
from nightloop.model import steps
from nightloop.model.attempt import ExperimentAttempt
from nightloop.model.events import EventName, RunStatus
from nightloop.model.exceptions import AttemptEnded, StopRun
from nightloop.model.outcome import EndedAt, Outcome
from nightloop.model.route import RouteDetails, RouteResult, Samples
from nightloop.model.steps import Mode
from nightloop.modes.experiments import board as boards
from nightloop.modes.experiments import evaluation, fingerprints, prompt_values
from nightloop.modes.experiments.board import Board
from nightloop.modes.experiments.evaluation import BASELINE, CANDIDATE
from nightloop.modes.experiments.measurement import Measurement, MeasurementFailed
from nightloop.modes.experiments.routes import DEAD_ENDS, RouteHistory
from nightloop.modes.experiments.status import ExperimentStatus
from nightloop.state.event_log import EventLog
from nightloop.state.evidence import DIFF, PLAN
from nightloop.state.journal import Journal
from nightloop.system.text import excerpt, some
from nightloop.system.workspace import hooks


def propose(context: StepContext) -> None:
    attempt = context.attempt
    if _route(context).repeats_route:
        _take_up_stale_route(context)
    else:
        status = ExperimentStatus(context.tools.project, context.repo, tip=attempt.base)
        context.workspace.prepare(attempt.base)
        attempt.plan = excerpt(context.text_of(context.ask(**prompt_values.for_planner(status))), LONGEST_PLAN)
        attempt.task = prompt_values.task(status.valid_board(), attempt.task.id, prompt_values.route_name(attempt.plan))
        context.tools.events.emit(EventName.ROUTE, **attempt.labels, text=attempt.task.title)
    context.evidence.write(PLAN, attempt.plan)


def protect_measuring_files(context: StepContext) -> None:
    protected = boards.load(context.tools.project).measuring_files
    if touched := [path for path in context.edits.change().paths if covers(protected, path)]:
        raise context.end(
            Outcome.FAIL, f"It changes what does the measuring: {some(touched)}.", EndedAt.MEASURING_FILES
        )


def refuse_repeat(context: StepContext) -> None:
    """If it were measured often enough, a change that does nothing would pass by luck."""
    repo, attempt, route = context.repo, context.attempt, _route(context)
    same = (repo.tree(attempt.base), repo.tree(attempt.snapshot), route.rules)
    for earlier in RouteHistory(context.tools.project).routes:
        if (
            earlier.result in DEAD_ENDS
            and (earlier.details.base_tree, earlier.details.tree, earlier.details.rules) == same
        ):
            route.result = RouteResult.REPEAT
            raise context.end(
                Outcome.FAIL, f"It is the very change that {earlier.id} made. {earlier.why}", EndedAt.HISTORY
            )


def measure(context: StepContext) -> None:
    attempt, route, repo = context.attempt, _route(context), context.repo
    board = boards.load(context.tools.project)
    protect_measuring_files(context)  # Again, since commit hooks can edit files.
    route.base_tree, route.tree, route.candidate = (
        repo.tree(attempt.base),
        repo.tree(attempt.snapshot),
        attempt.snapshot,
    )
    route.fingerprint = fingerprints.fingerprint(repo, board, attempt.base)
    recorded = RouteHistory(context.tools.project).recorded.get(attempt.key)
    if recorded and "samples" not in recorded:
        raise _discard(context, RouteResult.INVALID, "You reported that its evaluation failed.")
    _require_current(context)
    if recorded:
        route.samples, route.external = recorded["samples"], True
    else:
        route.samples = _take_samples(context, board)
        _require_current(context)
    found = evaluation.judge(board, route.samples)
    route.record(found)
    if found.result is not RouteResult.GAIN:
        raise _discard(context, found.result, found.why)
    route.taken, route.awaiting = {}, False
    if not hooks.installed(context.workspace, "commit-msg"):  # A hook has approved the message as it is.
        attempt.message = attempt.message.replace("\n\n", f"\n\n{found.why}\n\n", 1)


def stop_to_await(events: EventLog, what: str, **labels: object) -> StopRun:
    """Raise this when the metric's command answered "not yet". An attempt stays open."""
    events.emit(EventName.AWAIT_EVAL, owner=Mode.EXPERIMENT, **labels)
    advice = f"Run again to collect it, or hand it in with `{command('experiment record')}`."
    return StopRun(f"{what} has no result yet. {advice}", 0, RunStatus.AWAIT_EVAL)


def _route(context: StepContext) -> RouteDetails:
    assert isinstance(context.attempt, ExperimentAttempt)
    return context.attempt.route


def _take_samples(context: StepContext, board: Board) -> Samples:
    attempt, route, tools = context.attempt, _route(context), context.tools
    journal = Journal(tools.project)
    if time.time() - route.measuring_since > board.decision_window:  # This is also true when it first gets here.
        if route.awaiting:
            raise _discard(context, RouteResult.EXPIRED, "No result came within the decision window.")
        route.measuring_since, route.taken = time.time(), {}
    commits = {BASELINE: attempt.base, CANDIDATE: attempt.snapshot}
    measurement = Measurement(
        tools.checks,
        tools.events,
        context.workspace,
        board,
        attempt.key,
        route.fingerprint,
        commits,
        route.taken,
        attempt.id,
    )
    try:
        with context.timed():
            is_complete = measurement.take(lambda: journal.save(attempt))
    except MeasurementFailed as failed:
        if failed.side == BASELINE:
            raise StopRun(f"{failed} That is no fault of {attempt.task.id}. Fix it, and run again.") from failed
        raise _discard(context, RouteResult.INVALID, str(failed), failed.output) from failed
    if not is_complete:
        route.awaiting = True
        journal.save(attempt)
        raise stop_to_await(tools.events, attempt.task.id, **attempt.labels)
    return measurement.samples()


def _take_up_stale_route(context: StepContext) -> None:
    """Its plan was approved already. If its change still applies, no implementer is needed either."""
    attempt, repo, history = context.attempt, context.repo, RouteHistory(context.tools.project)
    earlier = next(route for route in history.routes if route.id == _route(context).repeats_route)
    evidence = history.evidence(earlier)
    attempt.plan = evidence.read(PLAN) or earlier.name
    attempt.mark_finished(steps.REVIEW_PLAN)
    if evidence.read(DIFF) and repo.resolve(f"{earlier.details.candidate}^"):
        tree, conflicts = repo.replay(earlier.details.candidate, attempt.base)
        if not conflicts:
            context.edits.set_snapshot(tree)
            attempt.mark_finished(steps.IMPLEMENT)


def _require_current(context: StepContext) -> None:
    """A result counts only for the code and the board that it was measured with."""
    if context.repo.tree(context.tools.tip()) != context.repo.tree(context.attempt.base):
        raise _discard(
            context, RouteResult.STALE, "The branch has moved, so it has to be measured against the new tip."
        )
    if fingerprints.rules(boards.load(context.tools.project)) != _route(context).rules:
        raise _discard(context, RouteResult.STALE, "The board has changed, so it has to be judged again.")


def _discard(context: StepContext, result: RouteResult, why: str, output: str = "") -> AttemptEnded:
    route = _route(context)
    route.result, route.taken, route.awaiting = result, {}, False
    return context.end(Outcome.VOID if result is RouteResult.STALE else Outcome.FAIL, why, output=output)
