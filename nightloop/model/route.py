"""What is stored about one route of an experiment, in the journal and in the events."""

from enum import StrEnum

from msgspec import Struct, field

Samples = dict[str, dict[str, list[float]]]  # By side ("baseline" or "candidate"), then by metric or guardrail.
SamplesTaken = dict[str, dict[str, float]]  # By "side-command-repeat": the values that one run of a command gave.


class RouteResult(StrEnum):
    RUNNING = "running"
    AWAITING = "awaiting"
    RECORDED = "recorded"
    HELD = "held"
    KEPT = "kept"
    TAKEN_BACK = "taken_back"
    GAIN = "gain"
    NO_GAIN = "no_gain"
    REGRESSION = "regression"
    GUARDRAIL = "guardrail"
    REPEAT = "repeat"
    REJECTED = "rejected"
    QUESTION = "question"
    STALE = "stale"
    EXPIRED = "expired"
    INVALID = "invalid"
    UNSAFE = "unsafe"


class GuardrailResult(Struct):
    name: str
    value: float | None
    problem: str  # Empty if the guardrail holds.


class Evaluation(Struct):
    """What the samples show."""

    result: RouteResult
    why: str
    comparison: dict[str, float] | None = None
    guardrails: list[GuardrailResult] | None = None


class RouteDetails(Struct, omit_defaults=True):
    started_at: float = field(name="claimed", default=0)
    rules: str = ""  # A digest of the parts of the board that decide whether a change is kept.
    repeats_route: str = field(name="again", default="")  # The id of the stale route that this one takes up again.

    # Set when the measurement starts.
    base_tree: str = ""
    tree: str = ""
    candidate: str = ""  # The commit that is measured.
    fingerprint: str = ""
    measuring_since: float = field(name="began", default=0)
    taken: SamplesTaken = {}
    awaiting: bool = False  # The metric's command answered "not yet".

    # Set when it ends.
    samples: Samples = {}
    external: bool = field(name="outside", default=False)  # The samples came from `experiment record`.
    result: RouteResult | None = None
    why: str = ""
    comparison: dict[str, float] | None = None
    guardrails: list[GuardrailResult] | None = None

    def record(self, evaluation: Evaluation) -> None:
        self.result, self.why = evaluation.result, evaluation.why
        self.comparison, self.guardrails = evaluation.comparison, evaluation.guardrails
