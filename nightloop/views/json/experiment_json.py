"""`experiment status --json`, and the experiment's part of `status --json`. Safe to share."""

from typing import Any

from nightloop.modes.experiments import record_files
from nightloop.modes.experiments.board import Amount, Board
from nightloop.modes.experiments.routes import Route
from nightloop.modes.experiments.status import ExperimentStatus
from nightloop.state.json_files import VERSION
from nightloop.views import redaction


def brief(standing: ExperimentStatus) -> dict[str, Any]:
    return {
        "objective": standing.board and standing.board.objective,
        "value": standing.value,
        "kept": len(standing.kept),
        "used": standing.used,
        "next_action": standing.next.action,
        "next_command": standing.next.command,
        **standing.readiness(),
    }


def status(standing: ExperimentStatus) -> Any:
    data = {
        "version": VERSION,
        "project": standing.project.root.name,
        **brief(standing),
        "board": standing.board and _board(standing.board),
        "problem": standing.problem or None,
        "fingerprint": standing.fingerprint or None,
        "baseline": standing.baseline and standing.baseline.values,
        "active_route": standing.active and _route(standing, standing.active),
        "kept": [_route(standing, trial) for trial in standing.kept],
        "history": [_route(standing, trial) for trial in standing.trials],
        "rewards": [reward._asdict() for reward in standing.ledger.rewards],
    }
    return redaction.cleaned(data, standing.project.root)


def route(standing: ExperimentStatus, trial: Route) -> Any:
    data = {"version": VERSION, **_route(standing, trial), "samples": trial.samples}
    return redaction.cleaned(data, standing.project.root)


def _route(standing: ExperimentStatus, trial: Route) -> dict[str, Any]:
    return record_files.compact(standing, trial) | {
        "route": trial.route,
        "reason": trial.why,
        "candidate": trial.details.get("candidate") or None,
        "guardrails": trial.details.get("guardrails", []),
        "rewards": [reward.reward for reward in trial.rewards],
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
