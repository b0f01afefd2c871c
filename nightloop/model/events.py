"""The names of events, and the ways in which a run can end. docs/architecture.md lists each event's fields."""

from datetime import datetime
from enum import StrEnum, auto
from typing import Any

Event = dict[str, Any]


class EventName(StrEnum):
    RUN_START = auto()
    RUN_COMPLETE = auto()
    NOTICE = auto()
    SERVICE = auto()
    LIMIT = auto()
    LIMIT_OVER = auto()
    PLANNED = auto()
    LAST_LOOK = auto()

    # About one attempt.
    TASK_SELECTED = auto()
    TASK_RESUMED = auto()
    STAGE_START = auto()
    STAGE_END = auto()
    NO_ANSWER = "parked"
    HELD = auto()
    ATTEMPT_END = "decision"
    APPLIED = auto()
    REFUND = auto()
    QUESTION = auto()

    # The user's decisions.
    RETRY = auto()
    ANSWER = auto()
    ACCEPT = auto()
    SKIP = auto()
    RESTORE = auto()
    UNDO_START = auto()
    UNDO = auto()
    REVISE = auto()
    REWARD = auto()
    PAUSE = auto()
    RESUME = auto()
    STOP = auto()

    # From experiments.
    ROUTE = auto()
    BASELINE = auto()
    AWAIT_EVAL = auto()
    OUTSIDE_RESULT = auto()
    RESULT_RECORDED = auto()

    # Shown while a command runs, and never stored.
    ACTIVITY = auto()
    NOT_STARTED = auto()
    DRAFT_REFUSED = auto()


class RunStatus(StrEnum):
    DONE = auto()
    NEEDS_USER = auto()
    ITERATIONS = auto()
    TIME = auto()
    BUDGET = auto()
    LIMIT = auto()
    STOPPED = auto()
    INTERRUPTED = auto()
    AWAIT_EVAL = auto()
    HANDED_BACK = auto()


def time_of(event: Event) -> float:
    """When it happened, in epoch seconds."""
    return datetime.fromisoformat(event["timestamp"]).timestamp()
