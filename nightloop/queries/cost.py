"""What work has cost. Every figure is added up from the events that close stages, so no two figures can disagree."""

from collections.abc import Iterable

from msgspec import Struct

from nightloop.model.events import Event
from nightloop.queries.attempt_log import AttemptLog, LoggedAttempt


class Cost(Struct):
    tokens: int
    seconds: float  # Of work. Waiting for a usage limit is not a stage, so it does not count.


def tokens(stage: Event) -> int:
    return int(stage.get("input_tokens", 0) + stage.get("output_tokens", 0))


def of_stages(stages: Iterable[Event]) -> Cost:
    stages = list(stages)
    return Cost(sum(map(tokens, stages)), sum(stage.get("seconds", 0) for stage in stages))


def of_attempts(attempts: Iterable[LoggedAttempt]) -> Cost:
    return of_stages(stage for attempt in attempts for stage in attempt.stages)


def of_run(log: AttemptLog, run_id: str) -> Cost:
    stages = [stage for attempt in list(log.attempts.values()) for stage in attempt.stages] + log.loose_stages
    return of_stages(stage for stage in stages if stage.get("run") == run_id)


def since_retry(log: AttemptLog, task_id: str) -> Cost:
    """What counts against LOOP_TASK_TOKENS."""
    attempts = log.current_attempts(task_id)
    return of_stages(stage for attempt in attempts for stage in attempt.stages[attempt.stages_before_retry :])
