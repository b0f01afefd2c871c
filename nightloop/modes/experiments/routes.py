"""The routes tried and the baselines taken, from the events and the journal."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nightloop.modes.experiments.evaluation import Samples
from nightloop.modes.experiments.stats import Comparison
from nightloop.state import event_log, rewards
from nightloop.state.event_log import Event
from nightloop.state.evidence import Evidence
from nightloop.state.journal import Journal, Record
from nightloop.state.project import Project
from nightloop.state.rewards import Reward

OWNER = "experiment"
DEAD_ENDS = ("no_gain", "regression", "guardrail")
OPEN = ("running", "awaiting", "recorded", "held")
UNCOUNTED = ("stale", "question")

# result -> classification, words
RESULTS = {
    "running": ("await_eval", "in progress"),
    "awaiting": ("await_eval", "awaits its result"),
    "recorded": ("inspect_result", "result is in"),
    "held": ("inspect_result", "waits to land"),
    "kept": ("needs_human_reward", "kept"),
    "taken_back": ("design_next_experiment", "kept, and no longer on the branch"),
    "gain": ("needs_human_reward", "gain elsewhere"),
    "no_gain": ("design_next_experiment", "no gain"),
    "regression": ("design_next_experiment", "worse"),
    "guardrail": ("design_next_experiment", "broke a guardrail"),
    "repeat": ("design_next_experiment", "tried before"),
    "rejected": ("design_next_experiment", "failed its checks"),
    "question": ("needs_human_reward", "asks you"),
    "stale": ("inspect_result", "stale"),
    "expired": ("inspect_result", "result too late"),
    "invalid": ("inspect_result", "no valid result"),
    "unsafe": ("blocked_by_safety", "off limits"),
}


class Baseline(NamedTuple):
    tree: str
    fingerprint: str
    at: float
    values: dict[str, list[float]]
    outside: bool


@dataclass
class Route:
    """One route, tried once."""

    id: str  # E1, E2, ...
    route: str
    result: str
    why: str
    at: float
    details: dict[str, Any]
    run: str = ""
    loop: int = 0  # none for a result from elsewhere
    commit: str = ""  # as landed
    key: str = ""  # of its attempt
    rewards: list[Reward] = field(default_factory=list)

    @property
    def comparison(self) -> Comparison | None:
        """Only of a measurement that still stands."""
        found = self.details.get("comparison")
        return Comparison(**found) if found and self.result in ("kept", "held", "gain", *DEAD_ENDS) else None

    @property
    def samples(self) -> Samples:
        return dict(self.details.get("samples", {}))

    @property
    def classification(self) -> str:
        name = RESULTS[self.result][0]
        return "design_next_experiment" if name == "needs_human_reward" and self.rewards else name

    @property
    def words(self) -> str:
        return RESULTS[self.result][1]


class RouteHistory:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.baselines: list[Baseline] = []
        self.recorded: dict[str, Event] = {}  # by attempt key: results from elsewhere, for a run to decide on
        self.baseline_awaited = False
        self.records = [record for record in Journal(project).records() if record.owner == OWNER]
        self._trials: dict[str, Route] = {}
        self._runs: dict[str, str] = {}  # by route, or by run for one that tried none
        seen = set()
        for event in event_log.read(project, containing=f'"{OWNER}"'):
            if event.get("owner") == OWNER:
                self._fold(event)
                seen.add(event.get("key") if event["event"] == "decision" else None)
        for record in self.records:
            if record.key not in seen:
                self._trials[record.task.id] = self._open(record)
        self.trials = sorted(self._trials.values(), key=lambda trial: int(trial.id[1:]))
        ours = {*self._trials, *self._runs.values()}
        self.rewards = [it for it in rewards.read(project) if (it.task_id or it.run) in ours]
        for trial in self.trials:  # a reward for a whole run is one for each of its routes
            trial.rewards = [it for it in self.rewards if (it.task_id or it.run) in (trial.id, trial.run)]

    @property
    def next_id(self) -> str:
        return f"E{int(self.trials[-1].id[1:]) + 1 if self.trials else 1}"

    def evidence(self, trial: Route) -> Evidence:
        return Evidence(self.project, trial.loop)

    def _fold(self, event: Event) -> None:
        name, details, at = event["event"], event.get("details", {}), event_log.seconds(event)
        self._runs[event.get("task_id") or event.get("run", "")] = event.get("run", "")
        if name == "baseline":
            self.baselines.append(
                Baseline(event["tree"], event["fingerprint"], at, event["values"], "outside" in event)
            )
            self.baseline_awaited = False
        elif name == "await_eval" and "task_id" not in event:
            self.baseline_awaited = True
        elif name == "result_recorded":
            self.recorded[event["key"]] = event
        elif name in ("decision", "outside_result"):
            result = _result(event) if name == "decision" else details["result"]
            why = details.get("why", "") if result == "kept" else event.get("reason", "")
            labels = {label: event[label] for label in ("run", "loop", "key") if label in event}
            commit = "" if "uncommitted" in event else event.get("commit_hash", "")
            self._add(Route(event["task_id"], event["task_name"], result, why, at, details, commit=commit, **labels))

    def _add(self, trial: Route) -> None:
        self._trials[trial.id] = trial
        if trial.comparison:  # whichever side the branch now holds was measured too
            side, tree = ("candidate", "tree") if trial.result in ("kept", "held") else ("baseline", "base_tree")
            details = trial.details
            found = Baseline(details[tree], details["fingerprint"], trial.at, trial.samples[side], "outside" in details)
            self.baselines.append(found)

    def _open(self, record: Record) -> Route:
        details = record.extra
        waiting = "recorded" if record.key in self.recorded else "awaiting" if details.get("awaiting") else "running"
        result, at = "held" if record.held else waiting, details.get("began", details["claimed"])
        run = self._runs.get(record.task.id, "")
        details = details | {"candidate": record.snapshot}
        trial = Route(record.task.id, record.task.title, result, record.held, at, details, run, record.loop)
        self._add(trial)
        return trial


def _result(decision: Event) -> str:
    outcome, stage = decision["outcome"], decision.get("stage")
    if outcome == "PASS":
        return "kept"
    if stage in ("state_files", "measuring_files", "gates") and outcome in ("FAIL", "VOID") and _unsafe(decision):
        return "unsafe"
    if outcome in ("VOID", "CLASH"):
        return "stale"
    if stage in ("measure", "history"):
        return str(decision["details"]["result"])
    return "question" if (outcome, stage) == ("BLOCKED", "planner") else "rejected"


def _unsafe(decision: Event) -> bool:
    """The gates also fail an attempt that changed nothing, which is harmless."""
    return decision["stage"] != "gates" or bool(decision.get("files"))
