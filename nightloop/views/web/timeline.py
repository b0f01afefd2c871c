"""The night by task and stage. Positions are percentages of its length, so the chart fits any width."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

from nightloop.model import steps
from nightloop.model.events import EventName, time_of
from nightloop.queries.attempt_log import LoggedAttempt
from nightloop.views import formatting
from nightloop.views.summary import Summary

MAX_LANES = 200
_STEPS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 43200)


class Span(NamedTuple):
    start: float
    end: float
    kind: str
    label: str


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


def colour(stage: str) -> str:
    return steps.BY_STAGE[stage].colour if stage in steps.BY_STAGE else "verify"


def build(summary: Summary) -> Timeline | None:
    tasks: dict[tuple[str, str], list[Span]] = {}
    for attempt in sorted(summary.night, key=lambda attempt: attempt.first["timestamp"]):
        tasks.setdefault((attempt.task_id, attempt.title), []).extend(_spans(summary, attempt))
    if not tasks:
        return None
    shown = list(tasks.items())[-MAX_LANES:]
    start = min(span.start for _, spans in shown for span in spans)
    end = max(start + 1, summary.now if summary.live else 0, *(span.end for _, spans in shown for span in spans))

    def place(span: Span) -> Bar:
        left, right = (
            100 * (min(max(moment, start), end) - start) / (end - start) for moment in (span.start, span.end)
        )
        length = f", {formatting.duration(span.end - span.start)}" if span.end > span.start else ""
        return Bar(
            round(left, 3), round(right - left, 3), span.kind, f"{span.label} ({formatting.clock(span.start)}{length})"
        )

    lanes = [Lane(task_id, title, list(map(place, spans))) for (task_id, title), spans in shown]
    waits = [place(span) for span in _waits(summary, end) if span.end > start and span.start < end]
    return Timeline(lanes, waits, _ticks(start, end), len(tasks) - len(lanes))


def _spans(summary: Summary, attempt: LoggedAttempt) -> Iterator[Span]:
    working = any(at_work.id == attempt.id for at_work in summary.working)
    last = time_of(attempt.last)
    yield Span(time_of(attempt.first), summary.now if working else last, "wait", f"Attempt {attempt.number}")
    for stage in attempt.stages:
        ended, name = time_of(stage), stage["stage"]
        yield Span(ended - stage.get("seconds", 0), ended, colour(name), formatting.stage(name))
    if working and attempt.last["event"] == EventName.STAGE_START:
        yield Span(last, summary.now, colour(attempt.last["stage"]), formatting.stage(attempt.last["stage"]))
    if attempt.outcome:
        yield Span(last, last, "passed" if attempt.passed else "failed", formatting.outcome(attempt.outcome))


def _waits(summary: Summary, end: float) -> Iterator[Span]:
    began: dict[str, tuple[float, float]] = {}  # what is waited for -> since, and until at the latest
    for event in summary.log.other_events:
        name = event["event"]
        what = f"usage limit of {event.get('cli')}" if name in (EventName.LIMIT, EventName.LIMIT_OVER) else "pause"
        if name in (EventName.LIMIT, EventName.LIMIT_OVER, EventName.RESUME) and what in began:
            since, until = began.pop(what)
            yield Span(since, min(until, time_of(event)), "limit", what)
        if name in (EventName.LIMIT, EventName.PAUSE):
            began.setdefault(what, (time_of(event), event.get("until", math.inf)))
    for what, (since, until) in began.items():
        yield Span(since, min(until, end), "limit", what)


def _ticks(start: float, end: float) -> list[tuple[float, str]]:
    step = next((step for step in _STEPS if (end - start) / step <= 8), math.ceil((end - start) / 8))
    local_start = math.ceil(start) + time.localtime(start).tm_gmtoff
    first = math.ceil(start) + (-local_start % step)  # The first round moment by the local clock.
    form = "%H:%M:%S" if step < 60 else "%H:%M"
    return [
        (round(100 * (moment - start) / (end - start), 3), time.strftime(form, time.localtime(moment)))
        for moment in range(first, math.floor(end) + 1, step)
    ]
