import math

import numpy as np
import pytest

from dabo import DaboError, Study


def run(study, toy, metrics, can_pause=True):
    """`metrics(config, step)` gives the other metrics."""
    while job := study.ask():
        start, stop = job.start, job.stop
        while stop:
            for step in range(start + 1, stop + 1):
                loss = toy.loss(job.config, step / study.max_t)
                study.tell(job.trial, step, loss, metrics=metrics(job.config, step))
            start, stop = stop, study.review(job.trial, can_pause=can_pause).stop
    return study


def latency(config, step):
    return {"latency_ms": 40 * config["x"]}


def feasible_losses(toy, pool):
    return sorted(toy.loss(config, 1) for config in pool if config["x"] <= 0.5)


@pytest.mark.parametrize("can_pause", [True, False])
def test_the_best_feasible_trial_wins_and_the_others_cost_little(toy, knows, can_pause):
    pool = toy.pool(40)
    study = Study(
        max_t=20, budget=120, candidates=pool, seed=0, model=knows, constraints=["latency_ms <= 20"]
    )
    # The scripted forecaster knows only the loss, so the latency must be seen to be fixed.
    for trial, step in np.ndindex(2, 3):
        loss = toy.loss(pool[trial], (step + 1) / 20)
        study.tell(trial, step + 1, loss, metrics=latency(pool[trial], step))
    run(study, toy, latency, can_pause)
    assert study.best.value == feasible_losses(toy, pool)[0]
    assert max(trial.step for trial in study.trials[2:] if trial.config["x"] > 0.5) <= 3
    assert any("too unlikely to meet latency_ms <= 20" in d.reason for d in study.decisions)


def test_a_noisy_fixed_metric_keeps_the_search_among_feasible_trials(toy):
    rng = np.random.default_rng(0)
    study = Study(
        max_t=20, budget=160, candidates=toy.pool(60), seed=0, constraints=["latency_ms <= 20"]
    )
    run(study, toy, lambda c, step: {"latency_ms": 40 * c["x"] * rng.lognormal(0, 0.01)})
    assert 0.4 < study.best.config["x"] < 0.52
    assert sum(trial.step for trial in study.trials if trial.config["x"] > 0.55) < 50


def test_a_metric_that_rises_with_training_is_waited_for(toy):
    def recall(config, step):
        return {"recall": (1 - 0.2 * config["x"]) * (1 - math.exp(-step / 3))}

    study = Study(
        max_t=20, budget=160, candidates=toy.pool(40), seed=0, constraints=["recall >= 0.9"]
    )
    best = run(study, toy, recall).best
    assert recall(best.config, best.step)["recall"] >= 0.9
    assert best.config["x"] > 0.35


@pytest.mark.parametrize("budget", [None, 200])
def test_with_nothing_feasible_there_is_no_best_but_a_nearest(toy, budget):
    pool = toy.pool(8)
    study = Study(
        max_t=10, budget=budget, candidates=pool, start_all=True, constraints=["latency_ms <= -1"]
    )
    run(study, toy, latency)
    assert study.best is None
    assert study.done
    assert study.spent < 40
    assert study.record.nearest()[0].config == min(pool, key=lambda config: config["x"])


def test_best_is_the_best_report_that_meets_them_all(tmp_path):
    study = Study(max_t=5, candidates=[{"x": 1}, {"x": 2}], constraints=["a <= 1", "b/c>=-2e0"])
    study.tell(0, 1, 0.1)
    study.tell(0, 2, 0.2, metrics={"a": 1})
    assert study.best is None
    study.tell(0, 3, 0.6, metrics={"b/c": -2})
    study.tell(0, 4, 0.5)
    study.tell(0, 5, 0.3, metrics={"a": math.nan})
    study.tell(1, 1, 0.4, metrics={"a": 1.01, "b/c": 0})
    study.save(tmp_path / "study.json")
    for each in (study, Study.load(tmp_path / "study.json")):
        assert (each.best.trial, each.best.step, each.best.value) == (0, 4, 0.5)
        assert each.trials[0].metrics_at(4) == {"a": 1, "b/c": -2}


def test_a_metric_that_is_never_reported_is_named():
    study = Study(max_t=1, candidates=[{"x": 1}], constraints=["latncy <= 1"])
    with pytest.warns(UserWarning, match="none has reported 'latncy'"):
        study.tell(0, 1, 0.5, metrics={"latency": 0.5})


@pytest.mark.parametrize(
    "constraints",
    [["a < 1"], ["a == 1"], ["<= 1"], ["a <= b"], ["a <= nan"], ["a <= 1e999"], ["a <= 1 + 1"],
     ["0 <= a <= 1"], ["a <= 1", "a >= 2"], [len], {"a": 1}],
)  # fmt: skip
def test_a_bad_constraint_is_refused(constraints):
    with pytest.raises(DaboError, match=r"constraint|no value meets both"):
        Study(max_t=5, candidates=[{"x": 1}], constraints=constraints)
