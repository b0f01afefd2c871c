"""`experiment status --json`, and the experiment's part of `status --json`. Safe to share."""

from typing import Any

from nightloop.experiments import records
from nightloop.experiments.board import Amount, Board
from nightloop.experiments.ledger import Trial
from nightloop.experiments.standing import Standing
from nightloop.state.stored import VERSION
from nightloop.views import sharing


def brief(standing: Standing) -> dict[str, Any]:
    return {
        "objective": standing.board and standing.board.objective,
        "value": standing.value,
        "kept": len(standing.kept),
        "used": standing.used,
        "next_action": standing.next.action,
        "next_command": standing.next.command,
        **standing.readiness(),
    }


def status(standing: Standing) -> Any:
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
    return sharing.cleaned(data, standing.project.root)


def route(standing: Standing, trial: Trial) -> Any:
    data = {"version": VERSION, **_route(standing, trial), "samples": trial.samples}
    return sharing.cleaned(data, standing.project.root)


def _route(standing: Standing, trial: Trial) -> dict[str, Any]:
    return records.compact(standing, trial) | {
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
