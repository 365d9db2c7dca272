"""What a search counts: typical trials, measured seconds, and a budget that is a duration."""

from datetime import timedelta

import numpy as np
import pytest

from dabo import DaboError, Study
from dabo._history.timeline import typical_length
from dabo._scheduling.allowance import asha_steps
from dabo.benchmarks.baselines import ray_tune
from dabo.benchmarks.data.table import Row, Table
from dabo.benchmarks.replay.simulation import Setup, simulate


def run(study, toy, seconds, **details):
    while (job := study.ask()) is not None:
        for step in range(job.start + 1, job.stop + 1):
            value = toy.loss(job.config, step / study.max_t)
            study.tell(job.trial, step, value, seconds=seconds(job.config), **details)
    return study


def twins(toy):
    """Each configuration comes as a slow one and as a quick one."""
    return [config | {"slow": slow} for config in toy.pool(24) for slow in (True, False)]


def slow_share(study):
    return sum(trial.step for trial in study.trials if trial.config["slow"]) / study.spent


@pytest.mark.parametrize(("samples", "length"), [(24, 30), (64, 100), (200, 12)])
def test_the_estimate_of_ashas_steps_is_near_rays_own(samples, length, monkeypatch):
    monkeypatch.setattr(ray_tune, "REDUCTION_FACTOR", 4)
    rng, spent = np.random.default_rng(0), []
    for seed in range(12):
        curves = rng.normal(size=(samples, 1)) + 0.5 * rng.normal(size=(samples, length))
        table = Table("noisy", "min", tuple(Row({}, curve) for curve in curves))
        spent.append(len(simulate(table, ray_tune.asha(table, seed), Setup(None)).rows))
    assert asha_steps(samples, length) == pytest.approx(np.mean(spent), rel=0.25)


def test_one_long_trial_in_a_pool_of_short_ones_does_not_lengthen_the_search(toy, scripted):
    def spent(longest):
        pool = [config | {"n": 10} for config in toy.pool(63)] + [{"x": 0, "rate": 0, "n": longest}]
        knows = scripted(lambda c, share: toy.loss(c, min(1, longest * share / c["n"])), 1)
        study = Study(candidates=pool, max_t="n", seed=0, model=knows, thoroughness=0.5)
        toy.run(study, lambda config, step: toy.loss(config, step / config["n"]))
        return study.spent

    assert spent(50) < 1.3 * spent(10)


def test_trials_that_end_early_by_themselves_shorten_the_typical_one():
    study = Study(candidates=[{"x": x} for x in range(4)], max_t=100)
    for trial in range(3):
        study.tell(trial, 20, 1.0)
        study.finish(trial)
    assert typical_length(study.record, np.zeros(0, int)) == 40


@pytest.mark.parametrize(("slow", "budget"), [(10, None), (10, "600s"), (1.5, None), (10, 120)])
def test_time_counts_where_it_clearly_differs_unless_steps_are_the_budget(
    toy, scripted, slow, budget
):
    def search(seconds):
        knows = scripted(toy.loss, 0.3)
        # A longer search would finish every good quick twin, and have only slow ones left.
        options = {"budget": budget, "thoroughness": 0.7, "seed": 0, "model": knows}
        return run(Study(candidates=twins(toy), max_t=12, **options), toy, seconds)

    timed, even = search(lambda config: slow if config["slow"] else 1), search(lambda config: 5)
    if slow == 10 and budget != 120:
        assert slow_share(timed) < 0.7 * slow_share(even)
    else:
        assert timed.decisions == even.decisions


@pytest.mark.parametrize("scale", [0.3, 10])
def test_a_slow_winner_is_still_found_and_finished(toy, knows, scale):
    study = Study(candidates=toy.pool(32), max_t=12, seed=0, model=knows)
    run(study, toy, lambda config: scale * 10 ** (1 - 2 * abs(config["x"] - 0.7)))
    assert study.best.step == 12
    assert study.best.value < min(toy.loss(config, 1) for config in toy.pool(32)) + 0.005


@pytest.mark.parametrize(("budget", "gpus"), [("2h", None), (timedelta(hours=8), 4)])
def test_a_duration_is_spent_in_running_time_times_gpus(toy, knows, budget, gpus, tmp_path):
    study = Study(candidates=toy.pool(64), max_t=20, budget=budget, seed=0, model=knows)
    run(study, toy, lambda config: 30 + 60 * config["rate"], gpus=gpus)
    assert sum(trial.seconds for trial in study.trials) == pytest.approx(7200, abs=90)
    assert study.best.step == 20

    study.save(tmp_path / "study.json")
    study = Study.load(tmp_path / "study.json", model=knows)
    assert study.budget == timedelta(hours=2 * (gpus or 1)) and study.ask() is None
    study.budget = "1d"
    assert study.ask() is not None


def test_no_job_is_longer_than_the_time_that_is_left(toy, knows):
    study = Study(candidates=toy.pool(1), max_t=1000, budget="500s", seed=0, model=knows)
    assert run(study, toy, lambda config: 1).spent == 500


def test_a_study_times_the_jobs_that_come_with_no_seconds(toy, knows, monkeypatch):
    study, now = Study(candidates=toy.pool(8), max_t=10, budget="1m", seed=0, model=knows), [0]
    monkeypatch.setattr("dabo.study.time.monotonic", lambda: now[0])

    def value(config, step):
        now[0] += 2
        return toy.loss(config, step / 10)

    toy.run(study, value)
    assert study.spent == 30


@pytest.mark.parametrize("budget", ["40 parsecs", "0h", "-1h", "40M"])
def test_a_duration_that_cannot_be_read_is_refused(budget):
    with pytest.raises(DaboError, match='such as "40h"'):
        Study(candidates=[{}], budget=budget)
