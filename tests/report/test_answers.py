"""The advice on the space, the noise and ASHA's steps, on runs whose truth is known."""

import json
import math

import numpy as np
import pytest
from ray import tune
from ray.tune.schedulers import ASHAScheduler

from dabo._scheduling.allowance import asha_steps
from dabo.benchmarks.baselines.ray_tune import RandomOrder
from dabo.benchmarks.data.table import Row, Table
from dabo.benchmarks.replay.simulation import Setup, simulate
from dabo.logs import Run, Runs
from dabo.report import content, summary
from dabo.report.ranges import beyond, is_logarithmic
from dabo.report.snippets import as_json, as_python
from dabo.report.sources import record_of


def figures_of(configs, curves, mode="min"):
    runs = [
        Run(f"run {i}", config, np.arange(1.0, len(curve) + 1), np.array(curve, float))
        for i, (config, curve) in enumerate(zip(configs, curves, strict=True))
    ]
    record = record_of(Runs("log", "loss", mode, "step", runs, []))
    entries = content.entries_of(record)
    return summary.figures_of(record, entries, content.effects(record, entries), None)


def advice_on(draw, loss, trials=100):
    rng = np.random.default_rng(0)
    configs = [draw(rng) for _ in range(trials)]
    return figures_of(configs, [[loss(config)] for config in configs])["space"]


def test_edges_are_widened_and_what_made_no_difference_is_fixed():
    def draw(rng):
        net = {"dropout": rng.uniform(0, 0.5), "act": str(rng.choice(["relu", "it's"]))}
        return {"lr": 10 ** rng.uniform(-5, -2), "net": net, "data": ("a", 1)}

    found = advice_on(draw, lambda c: 8 * abs(c["net"]["dropout"] - 0.25) - math.log10(c["lr"]))
    assert (found["edges"], found["no_difference"]) == ({"lr": "high"}, ["net/act"])
    space = eval(found["next_space"], {"tune": tune})
    assert "'lr': tune.loguniform(1e-05, 1.0)" in found["next_space"]
    assert (space["net"]["dropout"].lower, space["net"]["dropout"].upper) == (0, 0.5)
    assert space["net"]["act"] in ("relu", "it's") and space["data"] == ("a", 1)


@pytest.mark.parametrize(
    ("draw", "sign", "domain"),
    [
        (lambda rng: int(rng.choice([32, 64, 128])), -1, "choice([32, 64, 128, 256])"),
        (lambda rng: int(rng.choice([32, 64, 128])), 1, "choice([16, 32, 64, 128])"),
        (lambda rng: int(rng.integers(1, 4)), 1, "choice([1, 2, 3])"),
        (lambda rng: int(rng.integers(2, 21)) * 8, -1, "qrandint(16, 232, 8)"),
        (lambda rng: int(rng.integers(1, 16)), 1, "randint(1, 16)"),
        (lambda rng: rng.uniform(0, 0.5), 1, "uniform(0.0, 0.5)"),
        (lambda rng: rng.uniform(0.5, 0.9), -1, "uniform(0.5, 0.95)"),
        (lambda rng: rng.uniform(-4, -2), 1, "uniform(-5.0, -2.0)"),
    ],
)
def test_a_range_widens_in_its_own_kind_and_within_natural_limits(draw, sign, domain):
    found = advice_on(lambda rng: {"x": draw(rng)}, lambda config: sign * config["x"])
    is_at_a_limit = domain in ("choice([1, 2, 3])", "randint(1, 16)", "uniform(0.0, 0.5)")
    assert found["edges"] == ({} if is_at_a_limit else {"x": "low" if sign > 0 else "high"})
    assert found["next_space"] == f"{{\n    'x': tune.{domain},\n}}"


@pytest.mark.parametrize("power", range(1, 10))
def test_a_widened_bound_has_no_rounding_error(power):
    assert beyond(float(f"1e-{power}"), 10, log=True, step=0) == float(f"1e-{power + 2}")


def test_a_log_range_is_known_although_a_searcher_crowded_its_top():
    rng = np.random.default_rng(0)
    assert is_logarithmic([*np.geomspace(1e-5, 1e-2, 12), *rng.uniform(0.006, 0.01, 30)])
    assert sum(is_logarithmic(rng.random(30)) for _ in range(200)) <= 10


def test_no_advice_without_evidence():
    def draw(rng):
        return {"x": rng.random()}

    noise = np.random.default_rng(1)
    for loss, trials, evidence in [
        (lambda config: config["x"], 3, "too little"),
        (lambda config: 0.69, 4, "identical curves"),
    ]:
        found = advice_on(draw, loss, trials)
        assert found.pop("evidence") == evidence and not any(found.values())
    for loss in (lambda config: abs(config["x"] - 0.4), lambda config: noise.random()):
        found = advice_on(draw, loss)
        assert (found["evidence"], found["changes"]) == ("enough", {})


@pytest.mark.parametrize(("mode", "sign"), [("min", 1), ("max", -1)])
def test_a_lead_within_the_noise_is_called_luck(mode, sign):
    rng, trend = np.random.default_rng(0), 1 + np.exp(-np.arange(50) / 3)

    def said(curves):
        figures = figures_of([{}] * len(curves), sign * np.array(curves), mode)
        return figures["winner"], summary.sentences(figures).get("Noise")

    winner, text = said([trend + rng.normal(0, 0.01, 50) for _ in range(8)])
    assert winner["noise"]["deviation"] == pytest.approx(0.01, rel=0.4)
    assert sign * winner["value"] < 0.98
    assert sign * winner["noise"]["level"] == pytest.approx(1, abs=0.01)
    assert "All of its lead" in text
    _, text = said([trend + gap + rng.normal(0, 0.01, 50) for gap in (0, 2)])
    assert "Up to 1% of its lead of 2 " in text
    overfitting = trend + np.arange(50) / 100
    assert said([overfitting, overfitting + 1e-6])[1] is None


@pytest.mark.parametrize(("samples", "length"), [(10, 10), (64, 50), (200, 20)])
def test_the_estimate_of_asha_is_close_to_rays_own(samples, length):
    def spent(seed):
        rng = np.random.default_rng(seed)
        rows = [Row({"x": x}, rng.normal(x, 0.5, length)) for x in rng.normal(size=samples)]
        table = Table.of("toy", "min", rows)
        asha = ASHAScheduler("step", "value", "min", max_t=length)
        return len(simulate(table, RandomOrder(table, seed, asha), Setup(None)).rows)

    estimate = asha_steps(samples, length)
    assert estimate == pytest.approx(np.mean([spent(seed) for seed in range(20)]), rel=0.1)


def test_a_configuration_is_written_exactly():
    config = {"a": np.float32(0.1), "b": (1,), "c": [math.inf, None], 3: {}, "d": "x'\n{ "}
    for indent in (None, ""):
        assert eval(as_python(config, indent)) == config
    assert summary._one_line(as_python(config, "")) == as_python(config)
    plain = json.loads(json.dumps(as_json(config | {"e": int}), allow_nan=False))
    assert (plain["a"], plain["c"], plain["e"]) == (
        float(config["a"]),
        ["inf", None],
        "builtins:int",
    )
