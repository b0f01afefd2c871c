"""The product's own verdict, on seeded noise."""

import random

import pytest

from nightloop.modes.experiments import board, evaluation, metric_output, stats

NOISES = {  # each with a standard deviation of 1, apart from the stalls
    "normal": lambda rng: rng.gauss(0, 1),
    "skewed": lambda rng: rng.expovariate(1),
    "steps": lambda rng: rng.choice((-1, 1)),
    "stalls": lambda rng: rng.gauss(0, 1) + 50 * (rng.random() < 0.03),
}


def make(metric="direction: lower", more=""):
    return board.parse(f"objective: x\nfiles: src\nmetric: {{name: m, command: c, {metric}}}\n{more}")


def judged(on, before, after, **guardrail):
    samples = {"baseline": {"m": before}, "candidate": {"m": after}}
    for side, values in guardrail.items():
        samples[side]["g"] = values
    return evaluation.judge(on, samples).result


def kept(on, noise, shift):
    rng = random.Random(1)

    def side(mean):
        return [mean + noise(rng) for _ in range(on.metric.repeats)]

    return sum(judged(on, side(100), side(100 + shift)) == "gain" for _ in range(200))


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("direction", "sign"), [("lower", -1), ("higher", 1)])
def test_default_settings_keep_real_gains_and_hardly_any_luck(noise, direction, sign):
    on = make(f"direction: {direction}")
    assert kept(on, NOISES[noise], 0) <= 10
    assert kept(on, NOISES[noise], 3 * sign) >= 180
    assert kept(on, NOISES[noise], -3 * sign) == 0


@pytest.mark.parametrize("metric", ["repeats: 3", "repeats: 5", "repeats: 1, noise: 1"])
def test_few_repeats_do_not_let_luck_in(metric):
    assert kept(make(f"direction: lower, {metric}"), NOISES["normal"], 0) <= 10


def test_a_noiseless_metric_keeps_any_gain_that_is_worth_it():
    assert [judged(make(), [1000] * 10, [it] * 10) for it in (999, 1000, 1001)] == ["gain", "no_gain", "regression"]
    assert judged(make(), [0.1 + 0.2] * 10, [0.3] * 10) == "no_gain"
    picky = make("direction: lower, min_gain: 2%, noise: 0, repeats: 1")
    assert [judged(picky, [1000], [it]) for it in (981, 980)] == ["no_gain", "gain"]


def test_a_guardrail_can_only_say_no():
    on, flat, better = make(more="guardrails: [{name: g, min: -10%, max: 20}]"), [5] * 3, [4] * 3
    assert judged(on, flat, flat, baseline=[10], candidate=[15]) == "no_gain"
    results = [judged(on, flat, better, baseline=[10], candidate=it) for it in ([9], [20], [8.9], [21], [])]
    assert results == ["gain", "gain", "guardrail", "guardrail", "guardrail"]


def test_t_quantiles_match_the_tables():
    assert [round(stats.t_quantile(0.99, it), 3) for it in (1, 2, 5, 10, 120)] == [31.821, 6.965, 3.365, 2.764, 2.358]


@pytest.mark.parametrize(
    "output",
    ["1.5", "step 1\n 1.5 ms\r\n\n", "Time: 1.5ms\nmemory: 3", "METRIC time=15e-1", '{\n"time": 1.5\n}', "\x1b[1m1.5"],
)
def test_values_are_found(output):
    assert metric_output.value(output, "time", "ms") == 1.5


@pytest.mark.parametrize(
    "output",
    ["", "nan", "time: -inf", "1e999", "1,500", "1.5 s", "1 2", "memory: 3", '{"time": true}', "time: 1\ntime: failed"],
)
def test_doubtful_output_is_no_value(output):
    with pytest.raises(metric_output.Unreadable):
        metric_output.value(output, "time", "ms")
