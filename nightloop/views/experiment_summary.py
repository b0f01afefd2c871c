"""What an experiment adds to its project's summary, report and page. Imported only where there is a board."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from nightloop.modes.experiments import evaluation
from nightloop.modes.experiments.routes import Route
from nightloop.modes.experiments.status import ExperimentStatus
from nightloop.state.project import Project
from nightloop.system.text import one_line
from nightloop.views.json import experiment_json
from nightloop.views.needs_you import Need
from nightloop.views.terminal import experiment_status
from nightloop.views.web import experiment_plot

_LISTED = 30


class Experiment:
    def __init__(self, project: Project) -> None:
        self.standing = standing = ExperimentStatus(project)
        self.action, self.next_command = standing.next.action, standing.next.command
        self.headline = one_line(experiment_status.headline(standing))
        self.readiness = experiment_status.readiness_facts(standing)
        self.board = experiment_status.board_facts(standing.board) if standing.board else []

    @property
    def can_go_on(self) -> bool:
        """Without the user, whether or not it has something for them."""
        standing = self.standing
        return standing.allow_write and not (standing.problem or standing.hand_back.kind)

    def needs(self) -> Iterator[Need]:
        if self.action not in ("run", "wait"):
            yield Need("experiment", self.standing.next.reason, self.next_command, title="Experiment")

    @cached_property
    def plot(self) -> experiment_plot.Plot | None:
        return experiment_plot.build(self.standing)

    def change(self, trial: Route) -> str:
        found, board = trial.comparison, self.standing.board
        return evaluation.change(found.baseline, found.candidate, board.metric.unit) if found and board else ""

    def lines(self) -> list[str]:
        """For the report."""
        board, trials = self.standing.board, self.standing.trials[-_LISTED:]
        return [
            *([f"Objective: {board.objective}"] if board else []),
            self.headline,
            *(f"{trial.id} {trial.words}: {trial.route}. {trial.why}" for trial in trials),
            *(f"{name}: {text}" for name, text in self.readiness),
        ]

    def data(self) -> dict[str, Any]:
        return experiment_json.brief(self.standing)
