"""The routes that were tried and the baselines that were taken, read from the events and the journal."""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple

import msgspec

from nightloop.model import steps
from nightloop.model.attempt import ExperimentAttempt
from nightloop.model.events import Event, EventName, time_of
from nightloop.model.outcome import EndedAt, Outcome
from nightloop.model.route import RouteDetails, RouteResult
from nightloop.model.steps import Mode
from nightloop.modes.experiments.evaluation import BASELINE, CANDIDATE
from nightloop.modes.experiments.stats import Comparison
from nightloop.state import event_log, rewards
from nightloop.state.evidence import Evidence
from nightloop.state.journal import Journal
from nightloop.state.project import Project
from nightloop.state.rewards import Reward

DEAD_ENDS = (RouteResult.NO_GAIN, RouteResult.REGRESSION, RouteResult.GUARDRAIL)
OPEN = (RouteResult.RUNNING, RouteResult.AWAITING, RouteResult.RECORDED, RouteResult.HELD)
BUILT_ON = (RouteResult.KEPT, RouteResult.HELD)  # Later routes start from these.


class Classification(StrEnum):
    """Where a route or the whole experiment stands."""

    AWAIT_EVAL = auto()
    INSPECT_RESULT = auto()
    DESIGN_NEXT_EXPERIMENT = auto()
    NEEDS_HUMAN_REWARD = auto()
    BLOCKED_BY_SAFETY = auto()

    @property
    def recommended_action(self) -> str:
        return _RECOMMENDED_ACTIONS[self]


_RECOMMENDED_ACTIONS = {
    Classification.AWAIT_EVAL: "wait",
    Classification.INSPECT_RESULT: "inspect",
    Classification.DESIGN_NEXT_EXPERIMENT: "run",
    Classification.NEEDS_HUMAN_REWARD: "ask_user",
    Classification.BLOCKED_BY_SAFETY: "block",
}
_CLASSIFICATIONS_AND_LABELS = {
    RouteResult.RUNNING: (Classification.AWAIT_EVAL, "in progress"),
    RouteResult.AWAITING: (Classification.AWAIT_EVAL, "awaits its result"),
    RouteResult.RECORDED: (Classification.INSPECT_RESULT, "result is in"),
    RouteResult.HELD: (Classification.INSPECT_RESULT, "waits to land"),
    RouteResult.KEPT: (Classification.NEEDS_HUMAN_REWARD, "kept"),
    RouteResult.TAKEN_BACK: (Classification.DESIGN_NEXT_EXPERIMENT, "kept, and no longer on the branch"),
    RouteResult.GAIN: (Classification.NEEDS_HUMAN_REWARD, "gain elsewhere"),
    RouteResult.NO_GAIN: (Classification.DESIGN_NEXT_EXPERIMENT, "no gain"),
    RouteResult.REGRESSION: (Classification.DESIGN_NEXT_EXPERIMENT, "worse"),
    RouteResult.GUARDRAIL: (Classification.DESIGN_NEXT_EXPERIMENT, "broke a guardrail"),
    RouteResult.REPEAT: (Classification.DESIGN_NEXT_EXPERIMENT, "tried before"),
    RouteResult.REJECTED: (Classification.DESIGN_NEXT_EXPERIMENT, "failed its checks"),
    RouteResult.QUESTION: (Classification.NEEDS_HUMAN_REWARD, "asks you"),
    RouteResult.STALE: (Classification.INSPECT_RESULT, "stale"),
    RouteResult.EXPIRED: (Classification.INSPECT_RESULT, "result too late"),
    RouteResult.INVALID: (Classification.INSPECT_RESULT, "no valid result"),
    RouteResult.UNSAFE: (Classification.BLOCKED_BY_SAFETY, "off limits"),
}


class Baseline(NamedTuple):
    tree: str
    fingerprint: str
    at: float
    values: dict[str, list[float]]
    outside: bool  # It was measured elsewhere, and handed in with `experiment record`.


@dataclass
class Route:
    """One idea for improving the metric, tried once."""

    id: str  # E1, E2 and so on.
    name: str
    result: RouteResult
    why: str
    at: float
    details: RouteDetails
    run: str = ""
    attempt_id: int = 0  # A route that was tried elsewhere has none.
    commit: str = ""  # As it landed.
    key: str = ""  # Of its attempt.
    rewards: list[Reward] = field(default_factory=list)

    @property
    def comparison(self) -> Comparison | None:
        """Only of a measurement that still stands."""
        stands = self.result in (*BUILT_ON, RouteResult.GAIN, *DEAD_ENDS)
        return Comparison(**self.details.comparison) if stands and self.details.comparison else None

    @property
    def measured(self) -> Comparison | None:
        """Also of a gain that the user took back, which counts for nothing but is still worth seeing."""
        if self.result is RouteResult.TAKEN_BACK and self.details.comparison:
            return Comparison(**self.details.comparison)
        return self.comparison

    @property
    def classification(self) -> Classification:
        classification, _ = _CLASSIFICATIONS_AND_LABELS[self.result]
        if classification is Classification.NEEDS_HUMAN_REWARD and self.rewards:
            return Classification.DESIGN_NEXT_EXPERIMENT
        return classification

    @property
    def label(self) -> str:
        return _CLASSIFICATIONS_AND_LABELS[self.result][1]

    @property
    def uses_quota(self) -> bool:
        return bool(self.attempt_id) and self.result not in (RouteResult.STALE, RouteResult.QUESTION)


class RouteHistory:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.baselines: list[Baseline] = []
        self.recorded: dict[str, Event] = {}  # By attempt key: results from elsewhere, for a run to decide on.
        self.baseline_awaited = False
        self.open_attempts = Journal(project).attempts_of(ExperimentAttempt)
        self._routes: dict[str, Route] = {}
        self._runs: dict[str, str] = {}  # By route id. A run that tried no route is under its own id.
        for event in event_log.read(project, containing=f'"{Mode.EXPERIMENT}"'):
            if event.get("owner") == Mode.EXPERIMENT:
                self._fold(event)
        ended = {route.key for route in self._routes.values()}
        for attempt in self.open_attempts:
            if attempt.key not in ended:
                self._add(self._open_route(attempt))
        self.routes = sorted(self._routes.values(), key=lambda route: int(route.id[1:]))
        targets = {*self._routes, *self._runs.values()}
        self.rewards = [reward for reward in rewards.read(project) if (reward.task_id or reward.run) in targets]
        for route in self.routes:  # A reward for a whole run counts for each of its routes.
            route.rewards = [
                reward for reward in self.rewards if (reward.task_id or reward.run) in (route.id, route.run)
            ]

    @property
    def next_id(self) -> str:
        return f"E{int(self.routes[-1].id[1:]) + 1 if self.routes else 1}"

    def evidence(self, route: Route) -> Evidence:
        return Evidence(self._project, route.attempt_id)

    def _fold(self, event: Event) -> None:
        name = event["event"]
        self._runs[event.get("task_id") or event.get("run", "")] = event.get("run", "")
        if name == EventName.BASELINE:
            baseline = Baseline(
                event["tree"], event["fingerprint"], time_of(event), event["values"], "outside" in event
            )
            self.baselines.append(baseline)
            self.baseline_awaited = False
        elif name == EventName.AWAIT_EVAL and "task_id" not in event:
            self.baseline_awaited = True
        elif name == EventName.RESULT_RECORDED:
            self.recorded[event["key"]] = event
        elif name in (EventName.ATTEMPT_END, EventName.OUTSIDE_RESULT):
            self._add(_ended_route(event))

    def _add(self, route: Route) -> None:
        self._routes[route.id] = route
        if route.comparison:  # Whichever side the branch now holds was measured too, so it is a baseline for the next.
            details = route.details
            side, tree = (CANDIDATE, details.tree) if route.result in BUILT_ON else (BASELINE, details.base_tree)
            self.baselines.append(
                Baseline(tree, details.fingerprint, route.at, details.samples[side], details.external)
            )

    def _open_route(self, attempt: ExperimentAttempt) -> Route:
        if attempt.held:
            result = RouteResult.HELD
        elif attempt.key in self.recorded:
            result = RouteResult.RECORDED
        else:
            result = RouteResult.AWAITING if attempt.route.awaiting else RouteResult.RUNNING
        details = msgspec.structs.replace(attempt.route, candidate=attempt.snapshot)
        at, run = details.measuring_since or details.started_at, self._runs.get(attempt.task.id, "")
        return Route(attempt.task.id, attempt.task.title, result, attempt.held, at, details, run, attempt.id)


def _ended_route(event: Event) -> Route:
    details = msgspec.convert(event.get("details", {}), RouteDetails)
    result = _result(event, details)
    return Route(
        id=event["task_id"],
        name=event["task_name"],
        result=result,
        why=details.why if result is RouteResult.KEPT else event.get("reason", ""),
        at=time_of(event),
        details=details,
        run=event.get("run", ""),
        attempt_id=event.get("loop", 0),
        commit="" if "uncommitted" in event else event.get("commit_hash", ""),
        key=event.get("key", ""),
    )


def _result(event: Event, details: RouteDetails) -> RouteResult:
    outcome, stage = event.get("outcome"), event.get("stage")
    if outcome == Outcome.PASS:
        return RouteResult.KEPT
    # The gates also fail an attempt that changed nothing, which is harmless.
    refused_by_gates = stage == EndedAt.GATES and event.get("files")
    is_off_limits = refused_by_gates or stage in (EndedAt.STATE_FILES, EndedAt.MEASURING_FILES)
    if is_off_limits and outcome in (Outcome.FAIL, Outcome.VOID):
        return RouteResult.UNSAFE
    if outcome in (Outcome.VOID, Outcome.CLASH):
        return RouteResult.STALE
    if details.result and (
        event["event"] == EventName.OUTSIDE_RESULT or stage in (steps.MEASURE.stage, EndedAt.HISTORY)
    ):
        return details.result
    if outcome == Outcome.BLOCKED and stage == steps.PROPOSE.stage:
        return RouteResult.QUESTION
    return RouteResult.REJECTED
