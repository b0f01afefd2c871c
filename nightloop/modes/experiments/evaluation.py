"""From samples to a decision. The primary metric alone can earn a yes; a guardrail can only say no."""

import math
from collections.abc import Sequence

from nightloop.model.route import Evaluation, GuardrailResult, RouteResult, Samples
from nightloop.modes.experiments import stats
from nightloop.modes.experiments.board import Board, Guardrail

BASELINE, CANDIDATE = "baseline", "candidate"


def judge(board: Board, samples: Samples) -> Evaluation:
    metric = board.metric
    before, after = (samples.get(side, {}).get(metric.name, []) for side in (BASELINE, CANDIDATE))
    needed = stats.FEWEST_REPEATS if metric.noise is None else 1
    if min(len(before), len(after)) < needed:
        return Evaluation(RouteResult.INVALID, f"It takes {needed} or more values of {metric.name} on each side.")
    found = stats.compare(before, after, metric.direction, metric.noise)
    guardrails = [_check(guardrail, samples) for guardrail in board.guardrails]
    least = metric.min_gain.of(found.baseline)
    why = f"{metric.name} {change(found.baseline, found.candidate, metric.unit)}, noise ±{shown(found.noise)}"
    if found.gain < -found.noise:
        result, why = RouteResult.REGRESSION, f"Worse: {why}."
    elif found.gain <= found.noise:
        result, why = RouteResult.NO_GAIN, f"No gain beyond noise: {why}."
    elif found.gain < least * (1 - 1e-9):
        result, why = (
            RouteResult.NO_GAIN,
            f"Less than the least gain worth keeping, {shown(least, metric.unit)}: {why}.",
        )
    elif broken := [it.problem for it in guardrails if it.problem]:
        result, why = RouteResult.GUARDRAIL, f"A guardrail broke: {'; '.join(broken)}. {why}."
    else:
        result, why = RouteResult.GAIN, f"{why}."
    return Evaluation(result, why, found._asdict(), guardrails)


def sides_of(guardrail: Guardrail) -> tuple[str, ...]:
    relative = any(bound and bound.percent for bound in (guardrail.least, guardrail.most))
    return (BASELINE, CANDIDATE) if relative else (CANDIDATE,)


def shown(value: float, unit: str = "", digits: int = 4) -> str:
    text = f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:,.{digits}g}"
    return f"{text} {unit}".strip()


def change(before: float, after: float, unit: str) -> str:
    percent = f" ({(after - before) / abs(before):+.1%})" if before else ""
    digits = next((it for it in range(4, 12) if shown(before, "", it) != shown(after, "", it)), 4)
    return f"{shown(before, '', digits)} → {shown(after, unit, digits)}{percent}"


def together(comparisons: Sequence[stats.Comparison], unit: str) -> str:
    """The total change. Each is taken against its own baseline, so a machine that has become faster adds nothing."""
    if all(it.baseline > 0 and it.candidate >= 0 for it in comparisons):
        return f"{math.prod(it.candidate / it.baseline for it in comparisons) - 1:+.1%}"
    total = sum(it.candidate - it.baseline for it in comparisons)
    return f"+{shown(total, unit)}" if total > 0 else shown(total, unit)


def _check(guardrail: Guardrail, samples: Samples) -> GuardrailResult:
    name, unit = guardrail.name, guardrail.unit
    values = {side: samples.get(side, {}).get(name) for side in sides_of(guardrail)}
    if not all(values.values()):
        return GuardrailResult(name, None, f"{name} has no value")
    centres = {side: stats.centre(found or []) for side, found in values.items()}
    value, problem = centres[CANDIDATE], ""
    for bound, sign, word in ((guardrail.least, -1, "below"), (guardrail.most, 1, "above")):
        if bound:
            limit = centres[BASELINE] + bound.of(centres[BASELINE]) if bound.percent else bound.value
            if sign * (value - limit) > 1e-12 * abs(limit):
                problem = f"{name} is {shown(value, unit)}, {word} {shown(limit, unit)}"
    return GuardrailResult(name, value, problem)
