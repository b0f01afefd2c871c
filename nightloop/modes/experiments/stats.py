"""Tells a gain from noise: Yuen's one-sided test on trimmed means, which a few stalled repeats do not sway."""

import math
from collections.abc import Sequence
from statistics import NormalDist, mean, variance
from typing import NamedTuple

from nightloop.modes.experiments import board_schema

ALPHA = 0.01  # the share of changes that do nothing and still pass
DEFAULT_REPEATS: int = board_schema.default("metric", "repeats")
FEWEST_REPEATS = 3  # to estimate the noise from
_TRIMMED = 0.2  # of the samples, at each end
_FEWEST_TO_TRIM = 8  # with fewer, too little would be left to find a real gain
_RANK_Z = 1.96
_ROUNDING = 1e-12


class Comparison(NamedTuple):
    baseline: float
    candidate: float
    gain: float  # positive is better
    noise: float  # a difference up to this proves nothing


def compare(baseline: Sequence[float], candidate: Sequence[float], direction: str, known: float | None) -> Comparison:
    """`known` is one measurement's standard deviation. Where the samples show more noise, they count."""
    before, after = centre(baseline), centre(candidate)
    noise = 0.0
    if known is not None:
        noise = NormalDist().inv_cdf(1 - ALPHA) * known * math.sqrt(1 / len(baseline) + 1 / len(candidate))
    if min(len(baseline), len(candidate)) >= FEWEST_REPEATS:
        noise = max(noise, _margin(baseline, candidate), _rank_margin(baseline, candidate))
    else:
        noise = max(noise, *(max(side) - min(side) for side in (baseline, candidate)))
    gain = before - after if direction == "lower" else after - before
    return Comparison(before, after, 0 if math.isclose(before, after, rel_tol=_ROUNDING) else gain, noise)


def centre(samples: Sequence[float]) -> float:
    return float(mean(_trimmed(samples)))  # exact, so that equal samples give that very value


def _trimmed(samples: Sequence[float]) -> list[float]:
    cut = int(len(samples) * _TRIMMED) if len(samples) >= _FEWEST_TO_TRIM else 0
    return sorted(samples)[cut : len(samples) - cut]


def _margin(*sides: Sequence[float]) -> float:
    errors = []  # each side's squared standard error, and its degrees of freedom
    for samples in sides:
        kept = _trimmed(samples)
        winsorized = [min(max(value, kept[0]), kept[-1]) for value in samples]
        errors.append((variance(winsorized) * (len(samples) - 1) / len(kept) / (len(kept) - 1), len(kept) - 1))
    if not (total := sum(error for error, _ in errors)):
        return 0
    freedom = 1 / sum((error / total) ** 2 / degrees for error, degrees in errors)
    return t_quantile(1 - ALPHA, int(freedom + 1e-9)) * math.sqrt(total)


def _rank_margin(*sides: Sequence[float]) -> float:
    """The same, by Mann and Whitney's ranks. Trimming understates the noise of a metric that moves in coarse steps."""
    low, high = sorted(sides, key=centre)
    differences = sorted(above - below for above in high for below in low)
    spread = math.sqrt(len(differences) * (len(low) + len(high) + 1) / 12)
    least = differences[max(0, int(len(differences) / 2 - _RANK_Z * spread))]
    return centre(high) - centre(low) - least


def t_quantile(share: float, freedom: int) -> float:
    """Of Student's t, for a share above a half. With t = √freedom · tan θ, the density is a power of cos θ."""
    low, high = 0.0, math.pi / 2
    whole = _cosine_integral(freedom - 1, high)
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if _cosine_integral(freedom - 1, middle) < (2 * share - 1) * whole else (low, middle)
    return math.sqrt(freedom) * math.tan(high)


def _cosine_integral(power: int, angle: float) -> float:
    area = math.sin(angle) if power % 2 else angle
    for n in range(2 + power % 2, power + 1, 2):
        area = (math.cos(angle) ** (n - 1) * math.sin(angle) + (n - 1) * area) / n
    return area
