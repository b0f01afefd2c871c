"""`experiment status --json`, and the experiment's part of `status --json`. Safe to share."""

from typing import Any

import msgspec

from nightloop.modes.experiments import record_files
from nightloop.modes.experiments.board import Amount, Board
from nightloop.modes.experiments.routes import Route
from nightloop.modes.experiments.status import ExperimentStatus
from nightloop.state.json_files import VERSION
from nightloop.views import redaction
from nightloop.views.experiment_summary import ExperimentSummary


def overview(summary: ExperimentSummary) -> Any:
    status = summary.status
    data = {
        "version": VERSION,
        "project": status.project.root.name,
        **summary.brief(),
        "board": status.board and _board(status.board),
        "problem": status.problem or None,
        "fingerprint": status.fingerprint or None,
        "baseline": status.baseline and status.baseline.values,
        "active_route": status.active and _route(status, status.active),
        "kept": [_route(status, route) for route in status.kept],
        "history": [_route(status, route) for route in status.routes],
        "rewards": [reward._asdict() for reward in status.history.rewards],
    }
    return redaction.cleaned(data, status.project.root)


def one_route(status: ExperimentStatus, route: Route) -> Any:
    data = {"version": VERSION, **_route(status, route), "samples": route.details.samples}
    return redaction.cleaned(data, status.project.root)


def _route(status: ExperimentStatus, route: Route) -> dict[str, Any]:
    return record_files.compact(status, route) | {
        "route": route.name,
        "reason": route.why,
        "candidate": route.details.candidate or None,
        "guardrails": msgspec.to_builtins(route.details.guardrails or []),
        "rewards": [reward.reward for reward in route.rewards],
    }


def _board(board: Board) -> dict[str, Any]:
    return {
        "objective": board.objective,
        "metric": vars(board.metric) | {"min_gain": _amount(board.metric.min_gain), "files": board.measuring_files},
        "conditions": board.conditions,
        "windows": {"baseline": board.baseline_window, "decision": board.decision_window},
        "guardrails": [
            {"name": it.name, "command": it.command, "min": _amount(it.least), "max": _amount(it.most)}
            for it in board.guardrails
        ],
        "files": board.files,
        "verify": board.verify,
        "non_goals": board.non_goals,
        "forbidden_shortcuts": board.forbidden,
        "quota": board.quota,
        "hand_back": {"target": board.target, "dead_ends": board.dead_ends, "when": board.hand_back_when},
        "allow_write": board.allow_write,
    }


def _amount(amount: Amount | None) -> str | float | None:
    return amount and (f"{amount.value:+g}%" if amount.percent else amount.value)
