"""The night by task and stage. Positions are percentages of its length, so the chart fits any width."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

from nightloop.queries.attempt_log import Attempt
from nightloop.state.event_log import seconds
from nightloop.views import formatting
from nightloop.views.summary import Summary

MAX_LANES = 200
_STEPS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 43200)
_KINDS = {
    "planner": "plan",
    "plan_critic": "review",
    "impl_critic": "review",
    "implementer": "implement",
    "landing": "land",
}

Span = tuple[float, float, str, str]  # start, end, kind, label


class Bar(NamedTuple):
    left: float
    width: float
    kind: str
    label: str


class Lane(NamedTuple):
    task_id: str
    title: str
    bars: list[Bar]


class Timeline(NamedTuple):
    lanes: list[Lane]
    waits: list[Bar]
    ticks: list[tuple[float, str]]
    left_out: int


def kind(stage: str) -> str:
    return _KINDS.get(stage, "verify")


def build(summary: Summary) -> Timeline | None:
    tasks: dict[tuple[str, str], list[Span]] = {}
    for attempt in sorted(summary.night, key=lambda attempt: attempt.first["timestamp"]):
        tasks.setdefault((attempt.task_id, attempt.title), []).extend(_spans(summary, attempt))
    if not tasks:
        return None
    shown = list(tasks.items())[-MAX_LANES:]
    start = min(span[0] for _, spans in shown for span in spans)
    end = max(start + 1, summary.now * summary.live, *(span[1] for _, spans in shown for span in spans))

    def place(span: Span) -> Bar:
        left, right = (100 * (min(max(moment, start), end) - start) / (end - start) for moment in span[:2])
        length = f", {formatting.duration(span[1] - span[0])}" if span[1] > span[0] else ""
        return Bar(round(left, 3), round(right - left, 3), span[2], f"{span[3]} ({formatting.clock(span[0])}{length})")

    lanes = [Lane(task_id, title, list(map(place, spans))) for (task_id, title), spans in shown]
    waits = [place(span) for span in _waits(summary, end) if span[1] > start and span[0] < end]
    return Timeline(lanes, waits, _ticks(start, end), len(tasks) - len(lanes))


def _spans(summary: Summary, attempt: Attempt) -> Iterator[Span]:
    working = any(record.loop == attempt.loop for record in summary.working)
    last = seconds(attempt.last)
    yield seconds(attempt.first), summary.now if working else last, "wait", f"Attempt {attempt.number}"
    for stage in attempt.stages:
        ended, name = seconds(stage), stage["stage"]
        yield ended - stage.get("seconds", 0), ended, kind(name), formatting.stage(name)
    if working and attempt.last["event"] == "stage_start":
        yield last, summary.now, kind(attempt.last["stage"]), formatting.stage(attempt.last["stage"])
    if attempt.outcome:
        yield last, last, "passed" if attempt.outcome == "PASS" else "failed", formatting.outcome(attempt.outcome)


def _waits(summary: Summary, end: float) -> Iterator[Span]:
    began: dict[str, tuple[float, float]] = {}  # what is waited for -> since, and until at the latest
    for event in summary.past.marks:
        name = event["event"]
        what = f"usage limit of {event.get('cli')}" if name.startswith("limit") else "pause"
        if name in ("limit", "limit_over", "resume") and what in began:
            since, until = began.pop(what)
            yield since, min(until, seconds(event)), "limit", what
        if name in ("limit", "pause"):
            began.setdefault(what, (seconds(event), event.get("until", math.inf)))
    for what, (since, until) in began.items():
        yield since, min(until, end), "limit", what


def _ticks(start: float, end: float) -> list[tuple[float, str]]:
    step = next((step for step in _STEPS if (end - start) / step <= 8), math.ceil((end - start) / 8))
    first = math.ceil(start) + -(math.ceil(start) + time.localtime(start).tm_gmtoff) % step
    form = "%H:%M:%S" if step < 60 else "%H:%M"
    return [
        (round(100 * (moment - start) / (end - start), 3), time.strftime(form, time.localtime(moment)))
        for moment in range(first, math.floor(end) + 1, step)
    ]
