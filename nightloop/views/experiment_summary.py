"""What an experiment adds to its project's summary, report and page. It is imported only where there is a board."""

from collections.abc import Iterator
from typing import Any

from nightloop.modes.experiments import evaluation, prompt_values
from nightloop.modes.experiments.board import Board
from nightloop.modes.experiments.evaluation import shown
from nightloop.modes.experiments.routes import Classification, Route
from nightloop.modes.experiments.status import ExperimentStatus
from nightloop.state import seen_secrets
from nightloop.state.project import Project
from nightloop.system.text import one_line
from nightloop.views import command_lines, formatting, redaction
from nightloop.views.needs_you import Need

_ROUTES_LISTED = 30
_GATES = {
    "valid_board": "a valid board",
    "baseline": "a baseline",
    "comparable_result": "a comparable result",
    "human_reward": "a reward from you",
    "write_opt_in": "your leave to change code",
}

Facts = list[tuple[str, str]]


class ExperimentSummary:
    def __init__(self, project: Project) -> None:
        redaction.also_hide(seen_secrets.read(project))
        self.status = status = ExperimentStatus(project)
        self.next_action = status.next.action
        self.awaits_result = status.next.classification is Classification.AWAIT_EVAL
        self.headline = one_line(_headline(status))
        self.readiness_facts = _readiness_facts(status.readiness())
        self.board_facts = _board_facts(status.board) if status.board else []

    @property
    def can_go_on(self) -> bool:
        """Whether it can go on without the user, even if it also has something for them."""
        return self.status.allow_write and not (self.status.problem or self.status.hand_back)

    def needs(self) -> Iterator[Need]:
        if self.status.next.classification not in (Classification.DESIGN_NEXT_EXPERIMENT, Classification.AWAIT_EVAL):
            yield Need("experiment", self.status.next.reason, self.next_action, title="Experiment")

    def change(self, route: Route) -> str:
        found, board = route.measured, self.status.board
        return evaluation.change(found.baseline, found.candidate, board.metric.unit) if found and board else ""

    def report_lines(self) -> list[str]:
        lines = [f"Objective: {self.status.board.objective}"] if self.status.board else []
        lines.append(self.headline)
        lines += [
            f"{route.id} {route.label}: {route.name}. {route.why}" for route in self.status.routes[-_ROUTES_LISTED:]
        ]
        return lines + [f"{name}: {text}" for name, text in self.readiness_facts]

    def brief(self) -> dict[str, Any]:
        """For JSON."""
        status = self.status
        return {
            "objective": status.board and status.board.objective,
            "value": status.value,
            "kept": len(status.kept),
            "used": status.used,
            "next_action": status.next.classification.recommended_action,
            "next_command": command_lines.in_project(self.next_action),
            **status.readiness(),
        }


def _headline(status: ExperimentStatus) -> str:
    if not status.board:
        return "The board is not valid."
    metric = status.board.metric
    value = "has no current baseline" if status.value is None else f"is {shown(status.value, metric.unit)}"
    return f"{metric.name} {value}. {status.tally(status.routes)}"


def _board_facts(board: Board) -> Facts:
    metric, gain = board.metric, board.metric.min_gain
    least = f"{gain.value:g}%" if gain.percent else shown(gain.value, metric.unit)
    how = f"{metric.direction} is better, {formatting.count(metric.repeats, 'repeat')}, least gain {least}"
    facts = {
        "Metric": f"{metric.name}, from `{metric.command}`: {how}",
        "Measured by": ", ".join(board.measuring_files),
        "Conditions": ", ".join(f"{name} {value}".strip() for name, value in board.conditions.items()),
        "Windows": f"baseline {_length(board.baseline_window)}, decision {_length(board.decision_window)}",
        "Guardrails": "; ".join(map(prompt_values.guardrail, board.guardrails)),
        "May change": ", ".join(board.files),
        "Verify": "; ".join(board.verify),
        "Non-goals": "; ".join(board.non_goals),
        "Forbidden": "; ".join(board.forbidden),
    }
    return [(name, text) for name, text in facts.items() if text]


def _readiness_facts(readiness: dict[str, Any]) -> Facts:
    abilities = {
        "Can observe": "read_only_observer_ready",
        "Can advise": "decision_advisor_ready",
        "Can change code": "write_controller_ready",
    }
    return [
        ("Now", readiness["review_judgment"]),
        *((label, "yes" if readiness[key] else "no") for label, key in abilities.items()),
        ("Still missing", ", ".join(_GATES[gate] for gate in readiness["missing_gates"]) or "nothing"),
        ("Until", readiness["next_handoff_condition"]),
    ]


def _length(seconds: float) -> str:
    return f"{seconds / 86_400:g}d" if seconds % 86_400 == 0 else formatting.duration(seconds)
