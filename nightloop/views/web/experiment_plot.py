"""Lays out the metric by route. Across is in per cent, so the plot fits any width; down is in pixels."""

import math
from collections.abc import Callable
from typing import NamedTuple

from nightloop.modes.experiments.evaluation import shown
from nightloop.modes.experiments.routes import Route
from nightloop.modes.experiments.status import ExperimentStatus

HEIGHT = 220
MOST_ROUTES = 100
_MOST_LABELS = 10
_LOG_FROM = 30  # the ratio of the largest value to the smallest


class Column(NamedTuple):
    route: Route
    left: float
    labelled: bool
    marks: dict[str, float]  # candidate, baseline, and the noise band's top and bottom; empty if not comparable


class Plot(NamedTuple):
    columns: list[Column]
    width: float  # of a column
    ticks: list[tuple[float, str]]
    target: float | None
    logarithmic: bool
    height: int = HEIGHT


def build(status: ExperimentStatus) -> Plot | None:
    routes = status.routes[-MOST_ROUTES:]
    found = {it.id: it.measured for it in routes if it.measured and it.details.fingerprint == status.fingerprint}
    if not (found and status.board):
        return None
    values = [value for it in found.values() for value in (it.baseline, it.candidate)]
    edges = [it.baseline + sign * it.noise for it in found.values() for sign in (-1, 1)]
    target = status.board.target
    values += [] if target is None else [target]
    logarithmic = min(values) > 0 and max(values) > _LOG_FROM * min(values)
    low, high = min(values + edges), max(values + edges)
    if min(values) > 0:  # a wide band must not take the axis below zero
        low = max(low, min(values) / 2)
    place = _scale(low, high, math.log if logarithmic else float)
    width, every = 100 / len(routes), math.ceil(len(routes) / _MOST_LABELS)
    columns = []
    for at, route in enumerate(routes):
        marks = {}
        if it := found.get(route.id):
            marks = {"candidate": it.candidate, "baseline": it.baseline}
            marks |= {"top": it.baseline + it.noise, "bottom": it.baseline - it.noise}
        columns.append(Column(route, round(at * width, 3), at % every == 0, {k: place(v) for k, v in marks.items()}))
    ticks = [(place(value), shown(value)) for value in (_decades if logarithmic else _round_steps)(low, high)]
    return Plot(columns, round(width, 3), ticks, None if target is None else place(target), logarithmic)


def _scale(low: float, high: float, along: Callable[[float], float]) -> Callable[[float], float]:
    def place(value: float) -> float:
        share = (along(max(value, low)) - along(low)) / (along(high) - along(low)) if high > low else 0.5
        return round(HEIGHT * (0.94 - 0.88 * share), 1)

    return place


def _round_steps(low: float, high: float) -> list[float]:
    if high - low <= 1e-9 * abs(high):
        return [high]
    unit = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= (high - low) / 6)
    return [at * step for at in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _decades(low: float, high: float) -> list[float]:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    values = [size * 10.0**power for power in powers for size in ((1, 3) if len(powers) < 6 else (1,))]
    inside = [value for value in values if low <= value <= high]
    return inside[:: math.ceil(len(inside) / 8)]
