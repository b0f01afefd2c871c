"""The board and its history, in the words that agents get."""

import re

from nightloop.backlog.task import Task
from nightloop.model.route import RouteResult
from nightloop.modes.experiments.board import Amount, Board, Guardrail
from nightloop.modes.experiments.evaluation import shown
from nightloop.modes.experiments.routes import DEAD_ENDS, Route
from nightloop.modes.experiments.status import ExperimentStatus
from nightloop.system.text import one_line

UNNAMED = "The next route"
_ROUTES_IN_FULL, _ROUTES_BY_NAME, _REWARDS = 20, 300, 10
_UNDECIDED = (RouteResult.RUNNING, RouteResult.AWAITING, RouteResult.RECORDED, RouteResult.STALE)
_WORTH_REMEMBERING = (RouteResult.KEPT, RouteResult.TAKEN_BACK, *DEAD_ENDS)
_LABEL = re.compile(r"^[\s#>*_-]*(?:route|hypothesis)[*_]*\s*(?::|$)[\s*_]*", re.IGNORECASE | re.MULTILINE)


def task(board: Board, route_id: str, name: str) -> Task:
    metric = board.metric
    rules = [
        f"Objective: {board.objective}",
        f"Metric: {metric.name}, from `{metric.command}`; {metric.direction} is better. The runner measures it after "
        "the review, so a change needs no proof of its gain.",
        f"Files: {', '.join(board.files)}",
        *(f"Does the measuring, and must not change: {path}" for path in board.measuring_files),
        *(f"Verify: `{command}`" for command in board.verify),
        *(f"Guardrail: {guardrail(it)}" for it in board.guardrails),
        *(f"Not a goal: {text}" for text in board.non_goals),
        *(f"Forbidden: {text}" for text in board.forbidden),
        "Forbidden: special-casing the measurement's inputs, or changing how the metric is taken or printed.",
        "Completion criteria: one real attempt at the objective by this route, with behaviour otherwise unchanged.",
    ]
    text = f"Experiment {route_id}: {name}\n" + "".join(f"  - {rule}\n" for rule in rules)
    return Task(route_id, name, files=board.files, verify=board.verify, text=text)


def for_planner(status: ExperimentStatus) -> dict[str, object]:
    """The planner's values. However long the history, they stay small, and dead ends are the last to go."""
    board = status.valid_board()
    past = [route for route in status.routes if route.result not in _UNDECIDED]
    older = [route for route in past[:-_ROUTES_IN_FULL] if route.result in _WORTH_REMEMBERING][-_ROUTES_BY_NAME:]
    return {
        "value": "" if status.value is None else shown(status.value, board.metric.unit),
        "target": "" if board.target is None else shown(board.target, board.metric.unit),
        "hand_back": board.hand_back_when,
        "history": [
            *map(_named, older),
            *(f"{_named(it)}\n    {one_line(it.why, 240)}" for it in past[-_ROUTES_IN_FULL:]),
        ],
        "rewards": [str(reward) for reward in status.history.rewards[-_REWARDS:]],
    }


def route_name(answer: str) -> str:
    """The line after a `Route:` or `Hypothesis:` label, or else the first line."""
    label = _LABEL.search(answer)
    lines = (line.strip(" \t#>*`") for line in answer[label.end() if label else 0 :].splitlines())
    return one_line(next(filter(None, lines), "An unnamed route"), 120)


def guardrail(it: Guardrail) -> str:
    return f"{it.name}{_bound('at least', it.least)}{_bound('at most', it.most)}"


def _named(route: Route) -> str:
    warning = "DEAD END, " if route.result in DEAD_ENDS else ""
    return f"{route.id} [{warning}{route.label}] {route.name}"


def _bound(words: str, bound: Amount | None) -> str:
    if not bound:
        return ""
    return f", {words} {bound.value:+g}% against the baseline" if bound.percent else f", {words} {bound.value:.12g}"
