"""`experiment record`: a result that was produced elsewhere. It is held to the same rules as one of our own."""

import time
from dataclasses import dataclass

from nightloop.errors import UserError, command
from nightloop.modes.experiments import board as boards
from nightloop.modes.experiments import evaluation, metric_output, record_files
from nightloop.modes.experiments.board import Board
from nightloop.modes.experiments.evaluation import BASELINE, CANDIDATE, Samples
from nightloop.modes.experiments.routes import OWNER
from nightloop.modes.experiments.status import ExperimentStatus
from nightloop.state.event_log import Events, new_run_id
from nightloop.state.journal import Record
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


def record(project: Project, handed: ExternalResult) -> str:
    """Returns what became of it, in words."""
    board, repo = boards.load(project), Repo(project.root)
    events = Events(project, new_run_id())
    with project.lock():
        standing = ExperimentStatus(project, repo)
        if not standing.tree:
            raise UserError(standing.problem or "The branch has no commit yet. Commit the code that was measured.")
        if handed.fingerprint not in ("", standing.fingerprint):
            raise UserError(
                f"The result is not comparable: its fingerprint is not the board's, {standing.fingerprint}. "
                "The command, the measuring files or the conditions differ. Measure again as the board now says."
            )
        if handed.route:
            said = _route(standing, board, handed, events)
        elif waiting := _waiting(standing, handed.target):
            _require_commit(repo, handed.commit, waiting.extra["tree"], waiting.task.id)
            said = _for_waiting(standing, board, handed, waiting, events)
        else:
            _require_commit(repo, handed.commit, standing.tree, "the branch's tip")
            said = _baseline(standing, board, handed, events)
    record_files.write_trials(ExperimentStatus(project, repo))
    return said


def _waiting(standing: ExperimentStatus, target: str) -> Record | None:
    """None stands for the baseline."""
    for waiting in standing.ledger.records:
        if waiting.extra.get("awaiting") and target.upper() in ("", waiting.task.id):
            return waiting
    if target.lower() == BASELINE or (not target and standing.ledger.baseline_awaited):
        return None
    raise UserError(
        f"{one_line(target, 40) or 'Nothing'} {'does not await' if target else 'awaits'} a result. Use "
        f"`{command('experiment record baseline')}` for the code as it is, or --route for a change tried elsewhere."
    )


def _baseline(standing: ExperimentStatus, board: Board, handed: ExternalResult, events: Events) -> str:
    values = _values(board, (*handed.values, *handed.baseline))
    if board.metric.name not in values:
        raise UserError(f"There is no value of {board.metric.name}. Give one with --value.")
    events.emit(
        "baseline", owner=OWNER, tree=standing.tree, fingerprint=standing.fingerprint, values=values, outside=True
    )
    return "The baseline is recorded."


def _for_waiting(
    standing: ExperimentStatus, board: Board, handed: ExternalResult, waiting: Record, events: Events
) -> str:
    name, notes = waiting.task.id, waiting.extra
    if handed.failed:
        events.emit("result_recorded", owner=OWNER, task_id=name, key=waiting.key)
        return f"{name} has no result. `{command('experiment run -i 0')}` discards it."
    if (notes["base_tree"], notes["fingerprint"]) != (standing.tree, standing.fingerprint):
        raise UserError(
            f"{name} is stale: the branch or the board has changed. `{command('experiment run')}` redoes it."
        )
    if time.time() - notes["began"] > board.decision_window:
        raise UserError(f"{name} is stale: its decision window is over. Widen windows.decision to take the result.")
    samples = _samples(standing, board, handed)
    events.emit("result_recorded", owner=OWNER, task_id=name, key=waiting.key, samples=samples)
    found = evaluation.judge(board, samples)
    then = "lands" if found["result"] == "gain" else "discards"
    return f"{name}: {found['why']}\n`{command('experiment run -i 0')}` {then} it."


def _route(standing: ExperimentStatus, board: Board, handed: ExternalResult, events: Events) -> str:
    name, samples = standing.ledger.next_id, _samples(standing, board, handed)
    details = evaluation.judge(board, samples) | {"samples": samples, "outside": True}
    details |= {"fingerprint": standing.fingerprint, "base_tree": standing.tree}
    labels = {"task_id": name, "task_name": one_line(handed.route, 120) or "An unnamed route"}
    events.emit("outside_result", owner=OWNER, **labels, reason=details["why"], details=details)
    return f"{name}: {details['why']}\nIt is in the history. No code has changed."


def _samples(standing: ExperimentStatus, board: Board, handed: ExternalResult) -> Samples:
    """Both sides come from elsewhere: this machine's baseline says nothing about another's."""
    samples = {BASELINE: _values(board, handed.baseline), CANDIDATE: _values(board, handed.values)}
    if not handed.baseline:
        if not (earlier := [it for it in standing.baselines if it.outside]):
            raise UserError("A result from elsewhere needs a baseline from the same place. Add it with --baseline.")
        samples[BASELINE] = earlier[-1].values
    found = evaluation.judge(board, samples)
    if found["result"] == "invalid":
        raise UserError(f"{found['why']} Give more, or state the metric's `noise` on the board.")
    if lacking := [it["name"] for it in found["guardrails"] if it["value"] is None]:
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
            except (ValueError, metric_output.Unreadable):
                raise UserError(
                    f"{one_line(word, 40)} is no result. Give finite numbers; nothing was recorded."
                ) from None
    return found


def _require_commit(repo: Repo, commit: str, tree: str, what: str) -> None:
    if commit and repo.tree(one_line(commit)) != tree:
        raise UserError(f"The result is stale: {one_line(commit, 40)} is not the code of {what}. Measure that.")
