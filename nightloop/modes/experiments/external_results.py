"""`experiment record`: a result that was produced elsewhere. It is held to the same rules as one of our own."""

import time
from dataclasses import dataclass

from nightloop.errors import UserError, command
from nightloop.model.attempt import ExperimentAttempt
from nightloop.model.events import EventName
from nightloop.model.route import RouteDetails, RouteResult, Samples
from nightloop.model.steps import Mode
from nightloop.modes.experiments import board as boards
from nightloop.modes.experiments import evaluation, metric_output, record_files
from nightloop.modes.experiments.board import Board
from nightloop.modes.experiments.evaluation import BASELINE, CANDIDATE
from nightloop.modes.experiments.status import ExperimentStatus
from nightloop.state.event_log import EventLog, new_run_id
from nightloop.state.project import Project
from nightloop.system.git import Repo
from nightloop.system.text import one_line, some


@dataclass
class ExternalResult:
    """Values are `1.5`, `1.5,1.6` or, for a guardrail, `memory=12`."""

    target: str  # a waiting route's id, "baseline", or empty for whatever waits
    values: tuple[str, ...]
    baseline: tuple[str, ...] = ()
    route: str = ""  # names a change that was tried elsewhere
    commit: str = ""
    fingerprint: str = ""
    failed: bool = False  # there will be no result


def record(project: Project, given: ExternalResult) -> str:
    """Returns what became of it, in words."""
    board, repo = boards.load(project), Repo(project.root)
    events = EventLog(project, new_run_id())
    with project.lock():
        status = ExperimentStatus(project, repo)
        if not status.tree:
            raise UserError(status.problem or "The branch has no commit yet. Commit the code that was measured.")
        if given.fingerprint not in ("", status.fingerprint):
            raise UserError(
                f"The result is not comparable: its fingerprint is not the board's, {status.fingerprint}. "
                "The command, the measuring files or the conditions differ. Measure again as the board now says."
            )
        if given.route:
            said = _route(status, board, given, events)
        elif waiting := _waiting(status, given.target):
            _require_commit(repo, given.commit, waiting.route.tree, waiting.task.id)
            said = _for_waiting(status, board, given, waiting, events)
        else:
            _require_commit(repo, given.commit, status.tree, "the branch's tip")
            said = _baseline(status, board, given, events)
    record_files.write_routes(ExperimentStatus(project, repo))
    return said


def _waiting(status: ExperimentStatus, target: str) -> ExperimentAttempt | None:
    """None stands for the baseline."""
    for waiting in status.history.open_attempts:
        if waiting.route.awaiting and target.upper() in ("", waiting.task.id):
            return waiting
    if target.lower() == BASELINE or (not target and status.history.baseline_awaited):
        return None
    raise UserError(
        f"{one_line(target, 40) or 'Nothing'} {'does not await' if target else 'awaits'} a result. Use "
        f"`{command('experiment record baseline')}` for the code as it is, or --route for a change tried elsewhere."
    )


def _baseline(status: ExperimentStatus, board: Board, given: ExternalResult, events: EventLog) -> str:
    values = _values(board, (*given.values, *given.baseline))
    if board.metric.name not in values:
        raise UserError(f"There is no value of {board.metric.name}. Give one with --value.")
    events.emit(
        EventName.BASELINE,
        owner=Mode.EXPERIMENT,
        tree=status.tree,
        fingerprint=status.fingerprint,
        values=values,
        outside=True,
    )
    return "The baseline is recorded."


def _for_waiting(
    status: ExperimentStatus, board: Board, given: ExternalResult, waiting: ExperimentAttempt, events: EventLog
) -> str:
    name, details = waiting.task.id, waiting.route
    if given.failed:
        events.emit(EventName.RESULT_RECORDED, owner=Mode.EXPERIMENT, task_id=name, key=waiting.key)
        return f"{name} has no result. `{command('experiment run -i 0')}` discards it."
    if (details.base_tree, details.fingerprint) != (status.tree, status.fingerprint):
        raise UserError(
            f"{name} is stale: the branch or the board has changed. `{command('experiment run')}` redoes it."
        )
    if time.time() - details.measuring_since > board.decision_window:
        raise UserError(f"{name} is stale: its decision window is over. Widen windows.decision to take the result.")
    samples = _samples(status, board, given)
    events.emit(EventName.RESULT_RECORDED, owner=Mode.EXPERIMENT, task_id=name, key=waiting.key, samples=samples)
    found = evaluation.judge(board, samples)
    then = "lands" if found.result is RouteResult.GAIN else "discards"
    return f"{name}: {found.why}\n`{command('experiment run -i 0')}` {then} it."


def _route(status: ExperimentStatus, board: Board, given: ExternalResult, events: EventLog) -> str:
    name, samples = status.history.next_id, _samples(status, board, given)
    details = RouteDetails(base_tree=status.tree, fingerprint=status.fingerprint, samples=samples, external=True)
    details.record(evaluation.judge(board, samples))
    labels = {"task_id": name, "task_name": one_line(given.route, 120) or "An unnamed route"}
    events.emit(EventName.OUTSIDE_RESULT, owner=Mode.EXPERIMENT, **labels, reason=details.why, details=details)
    return f"{name}: {details.why}\nIt is in the history. No code has changed."


def _samples(status: ExperimentStatus, board: Board, given: ExternalResult) -> Samples:
    """Both sides come from elsewhere: this machine's baseline says nothing about another's."""
    samples = {BASELINE: _values(board, given.baseline), CANDIDATE: _values(board, given.values)}
    if not given.baseline:
        if not (earlier := [it for it in status.baselines if it.outside]):
            raise UserError("A result from elsewhere needs a baseline from the same place. Add it with --baseline.")
        samples[BASELINE] = earlier[-1].values
    found = evaluation.judge(board, samples)
    if found.result is RouteResult.INVALID:
        raise UserError(f"{found.why} Give more, or state the metric's `noise` on the board.")
    if lacking := [it.name for it in found.guardrails or () if it.value is None]:
        raise UserError(
            f"A guardrail has no value: {some(lacking)}. Add it as --value {lacking[0]}=NUMBER, "
            "and to --baseline too if its bound is a percentage."
        )
    return samples


def _values(board: Board, texts: tuple[str, ...]) -> dict[str, list[float]]:
    names = {it.lower(): it for it in (board.metric.name, *(guardrail.name for guardrail in board.guardrails))}
    found: dict[str, list[float]] = {}
    for text in texts:
        name, _, numbers = text.rpartition("=")
        if (name := name.strip().lower() or board.metric.name.lower()) not in names:
            raise UserError(f"The board has no metric {one_line(name, 40)}. Use {some(list(names.values()))}.")
        for word in numbers.replace(",", " ").split():
            try:
                found.setdefault(names[name], []).append(metric_output.usable(float(word)))
            except ValueError, metric_output.Unreadable:
                raise UserError(
                    f"{one_line(word, 40)} is no result. Give finite numbers; nothing was recorded."
                ) from None
    return found


def _require_commit(repo: Repo, commit: str, tree: str, what: str) -> None:
    if commit and repo.tree(one_line(commit)) != tree:
        raise UserError(f"The result is stale: {one_line(commit, 40)} is not the code of {what}. Measure that.")
