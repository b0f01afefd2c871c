"""Tells a real gain from noise.

The main test is Yuen's one-sided test. It compares trimmed means, so a few stalled repeats do not decide the result.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist, mean, variance
from typing import NamedTuple

ALPHA = 0.01  # This share of the changes that do nothing will pass by luck.
FEWEST_REPEATS = 3  # The noise cannot be estimated from fewer samples.
_TRIMMED_SHARE = 0.2  # This share of the samples is dropped at each end.
_FEWEST_TO_TRIM = 8  # Trimming fewer samples would leave too few to find a real gain.
_RANK_TEST_Z = 1.96  # The normal quantile for a one-sided test at 2.5%.
_ROUNDING_TOLERANCE = 1e-12
_BISECTION_STEPS = 40


class Comparison(NamedTuple):
    baseline: float
    candidate: float
    gain: float  # This is positive when the candidate is better, whichever the direction.
    noise: float  # A difference of this size or less could be chance.


def compare(baseline: Sequence[float], candidate: Sequence[float], direction: str, known: float | None) -> Comparison:
    """Compares the samples of the two sides.

    `known` is the standard deviation of one measurement, if the user gave it. When the samples show more noise than
    that, the larger figure is used.
    """
    noise = 0.0
    if known is not None:
        z = NormalDist().inv_cdf(1 - ALPHA)
        noise = z * known * math.sqrt(1 / len(baseline) + 1 / len(candidate))
    if min(len(baseline), len(candidate)) >= FEWEST_REPEATS:
        noise = max(noise, _yuen_margin(baseline, candidate), _rank_margin(baseline, candidate))
    else:
        noise = max(noise, max(baseline) - min(baseline), max(candidate) - min(candidate))

    before, after = centre(baseline), centre(candidate)
    gain = before - after if direction == "lower" else after - before
    if math.isclose(before, after, rel_tol=_ROUNDING_TOLERANCE):
        gain = 0
    return Comparison(before, after, gain, noise)


def centre(samples: Sequence[float]) -> float:
    """Returns the trimmed mean."""
    # `statistics.mean` adds without rounding, so samples that are all equal give exactly their value.
    return float(mean(_trimmed(samples)))


def _trimmed(samples: Sequence[float]) -> list[float]:
    """Returns the samples in order, without the lowest and the highest ones."""
    dropped = int(len(samples) * _TRIMMED_SHARE) if len(samples) >= _FEWEST_TO_TRIM else 0
    return sorted(samples)[dropped : len(samples) - dropped]


def _yuen_margin(baseline: Sequence[float], candidate: Sequence[float]) -> float:
    """Returns the difference between the trimmed means that would just fail Yuen's test."""
    sides = [_squared_error_and_freedom(baseline), _squared_error_and_freedom(candidate)]
    total_error = sum(error for error, _ in sides)
    if total_error == 0:
        return 0
    # This is the Welch-Satterthwaite formula for the degrees of freedom of the difference.
    freedom = 1 / sum((error / total_error) ** 2 / side_freedom for error, side_freedom in sides)
    whole_freedom = int(freedom + 1e-9)  # A 14 that was computed as 13.999... must not be rounded down to 13.
    return t_quantile(1 - ALPHA, whole_freedom) * math.sqrt(total_error)


def _squared_error_and_freedom(samples: Sequence[float]) -> tuple[float, int]:
    """Returns the squared standard error of the trimmed mean, and its degrees of freedom."""
    kept = _trimmed(samples)
    lowest, highest = kept[0], kept[-1]
    winsorized = [min(max(value, lowest), highest) for value in samples]
    sum_of_squares = variance(winsorized) * (len(samples) - 1)
    freedom = len(kept) - 1
    return sum_of_squares / len(kept) / freedom, freedom


def _rank_margin(baseline: Sequence[float], candidate: Sequence[float]) -> float:
    """Returns the difference between the trimmed means that would just fail the Mann-Whitney rank test.

    This second test is needed because trimming understates the noise of a metric that moves in coarse steps.
    """
    low, high = sorted((baseline, candidate), key=centre)
    differences = sorted(high_value - low_value for high_value in high for low_value in low)
    # The test's statistic U counts pairs of samples. These are its mean and deviation when the sides do not differ.
    u_mean = len(differences) / 2
    u_deviation = math.sqrt(len(differences) * (len(low) + len(high) + 1) / 12)
    critical_u = max(0, int(u_mean - _RANK_TEST_Z * u_deviation))
    # The difference at that rank is a lower confidence bound for the true one. The test passes if it is above zero.
    lower_bound = differences[critical_u]
    return centre(high) - centre(low) - lower_bound


def t_quantile(share: float, freedom: int) -> float:
    """Returns the value below which `share` of Student's t distribution lies. `share` must be above a half.

    Substituting t = sqrt(freedom) * tan(angle) makes the density proportional to cos(angle) ** (freedom - 1). That is
    easy to integrate, so the angle is found by bisection.
    """
    power = freedom - 1
    share_of_upper_half = 2 * share - 1
    wanted_area = share_of_upper_half * _cosine_integral(power, math.pi / 2)
    low, high = 0.0, math.pi / 2
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) / 2
        if _cosine_integral(power, middle) < wanted_area:
            low = middle
        else:
            high = middle
    return math.sqrt(freedom) * math.tan(high)


def _cosine_integral(power: int, angle: float) -> float:
    """Integrates cos(x) ** power from 0 to `angle`, with the reduction formula that steps from power n - 2 to n."""
    if power % 2:
        first_power, area = 1, math.sin(angle)
    else:
        first_power, area = 0, angle
    for n in range(first_power + 2, power + 1, 2):
        area = (math.cos(angle) ** (n - 1) * math.sin(angle) + (n - 1) * area) / n
    return area
