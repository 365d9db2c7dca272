import math
import warnings

import numpy as np
import pytest
import torch
from ray import tune

from dabo import DaboError, Study
from dabo._models.dapfn.network import DAPFN

SPACE = {"x": tune.uniform(0, 1), "rate": tune.uniform(0, 1)}


def spans(jobs):
    return [(job.trial, job.start, job.stop) for job in jobs]


@pytest.mark.parametrize("policy", ["default", "paper", "mfpi-random"])
def test_the_budget_is_spent_in_full_and_finds_a_top_trial(toy, policy):
    pool = toy.pool(100)
    study = Study(SPACE, mode="min", max_t=20, budget=150, candidates=pool, seed=0, policy=policy)
    jobs = toy.run(study)
    assert sum(job.stop - job.start for job in jobs) == study.spent == 150
    assert study.done
    assert all(job.config == pool[job.trial] for job in jobs)
    assert study.best.step == 20
    assert study.best.value <= sorted(toy.loss(config, 1) for config in pool)[9]


def test_a_budget_near_the_whole_pool_is_spent_too(toy):
    study = Study(max_t=10, budget=75, candidates=toy.pool(8), seed=0)
    toy.run(study)
    assert study.spent == 75


def test_a_larger_budget_reopens_a_finished_study(toy):
    study = Study(max_t=10, budget=20, candidates=toy.pool(20), seed=0)
    toy.run(study)
    study.budget = 30
    assert not study.done
    toy.run(study)
    assert study.spent == 30


@pytest.mark.parametrize(("candidates", "doubt"), [(64, 0.002), (None, 0.002), (64, None)])
def test_with_no_budget_it_ends_by_itself_with_the_leader_trained(toy, scripted, candidates, doubt):
    knows = doubt and scripted(toy.loss, doubt)  # None: the bundled weights
    pool = candidates and toy.pool(candidates)
    study = Study(SPACE, max_t=20, candidates=pool, seed=0, model=knows)
    toy.run(study)
    assert study.done
    assert study.spent < 0.3 * 64 * 20
    assert study.trials[study.best.trial].status == "finished"
    assert study.best.value < 0.01
    assert {trial.status for trial in study.trials} <= {"new", "finished", "killed"}


def test_each_decision_has_its_reason_and_figures(toy):
    study = Study(max_t=20, candidates=toy.pool(30), seed=0)
    toy.run(study)
    kills = [decision for decision in study.decisions if decision.action == "kill"]
    assert kills
    for decision in kills:
        assert f"by step {decision.horizon}" in decision.reason
        assert decision.forecast[0] <= decision.forecast[1] <= decision.forecast[2]
        assert decision.chance < 0.2
        assert decision.threshold < decision.forecast[2]


@pytest.mark.parametrize(
    ("mode", "factor", "offset", "log_scale"),
    [("max", -1024, 64, False), ("min", 2**-40, 0, False), ("max", -1024, 0, None)],
)
def test_unit_sign_and_offset_do_not_change_the_jobs(toy, mode, factor, offset, log_scale):
    # An offset hides that the loss stops at zero, so then neither search may know it.
    scale = {"log_scale": log_scale, "bounds": (-math.inf, math.inf) if offset else None}

    def jobs(mode, factor, offset):
        study = Study(mode=mode, max_t=10, budget=40, candidates=toy.pool(30), seed=0, **scale)
        # Two told values give the history a spread of its own from the start.
        for trial, value in enumerate([0.9, 0.8]):
            study.tell(trial, 1, factor * value + offset)
        return spans(toy.run(study, lambda c, step: factor * toy.loss(c, step / 10) + offset))

    assert jobs(mode, factor, offset) == jobs("min", 1, 0)


@pytest.mark.parametrize("offset", [-1000, -0.5, 1000])
def test_an_offset_that_hides_the_bound_does_no_harm(toy, offset):
    pool = toy.pool(30)
    study = Study(max_t=10, budget=60, candidates=pool, seed=0)
    toy.run(study, lambda config, step: toy.loss(config, step / 10) + offset)
    assert toy.loss(study.best.config, 1) <= sorted(toy.loss(config, 1) for config in pool)[2]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("wild", [math.nan, math.inf, -math.inf, 1e308])
def test_wild_values_leave_the_rest_of_the_search_sound(toy, wild):
    study = Study(max_t=10, budget=80, candidates=toy.pool(30), seed=0, start_all=True)
    toy.run(study, lambda c, step: wild if c["x"] < 0.35 else toy.loss(c, step / 10))
    assert study.spent == 80
    assert 0 < study.best.value < 0.03
    assert all(math.isfinite(study.forecast(trial, 10).median) for trial in range(30))
    assert ("diverged" in {trial.status for trial in study.trials}) != math.isfinite(wild)


@pytest.mark.parametrize("value", [math.nan, 0.0, 3.5])
def test_a_search_where_nothing_differs_ends(toy, value):
    study = Study(SPACE, max_t=5, seed=0)
    toy.run(study, lambda config, step: value, jobs=1000)
    assert study.done


@pytest.mark.parametrize("max_t", [1, 3, 100_000])
def test_trials_of_any_length(toy, max_t):
    study = Study(max_t=max_t, budget=4 * max_t, candidates=toy.pool(20), seed=0)
    assert len(toy.run(study)) < 200
    assert (study.spent, study.best.step) == (4 * max_t, max_t)


def test_a_wide_mixed_space_is_searched_where_it_matters(toy):
    space = SPACE | {f"n{i}": tune.loguniform(1e-5, 1) for i in range(20)}
    space["model"] = {f"c{i}": tune.choice(["a", "b", torch.nn.ReLU]) for i in range(12)}
    space["twice"] = tune.sample_from(lambda config: 2 * config["x"])
    study = Study(space, max_t=10, budget=120, seed=0)
    toy.run(study)
    assert study.best.value < 0.02
    assert study.best.config["twice"] == 2 * study.best.config["x"]


def test_every_grid_cell_runs_and_a_small_space_has_no_repeats(toy):
    space = {"x": tune.grid_search([0.0, 0.3, 0.7]), "rate": tune.choice([0.1, 0.9])}
    study = Study(space, max_t=4, budget=100, seed=0)
    jobs = toy.run(study)
    assert [job.config["x"] for job in jobs[:3]] == [0.0, 0.3, 0.7]
    assert (len(study.trials), study.spent) == (6, 24)


def test_jobs_that_are_out_are_distinct_and_hold_their_budget(toy):
    study = Study(max_t=10, budget=3, candidates=toy.pool(9), seed=0)
    jobs = [study.ask() for _ in range(3)]
    assert len({job.trial for job in jobs}) == 3
    assert study.ask() is None
    assert not study.done
    study.fail(jobs[0].trial)
    assert study.ask() is not None


def test_a_trial_that_always_crashes_is_given_up():
    study = Study(max_t=10, budget=10, candidates=[{"x": 1}])
    while job := study.ask():
        study.fail(job.trial)
    assert study.decisions[-1].reason == "it failed 3 times in a row"


def test_warm_start_is_free_and_repeated_steps_count_once(toy):
    study = Study(SPACE, max_t=10, budget=5, seed=0)
    known = study.add({"x": 0.7, "rate": 1.0})
    for step, value in [(1, 0.5), (2, 0.4), (2, 0.1), (1, 0.0)]:
        study.tell(known, step, value)
    assert (study.spent, study.best.value, study.trials[known].steps) == (0, 0.4, [1, 2])


def test_no_trial_is_killed_within_its_grace_period(toy):
    study = Study(max_t=20, candidates=toy.pool(30), seed=0, grace_period=6)
    toy.run(study)
    assert min(trial.step for trial in study.trials if trial.status == "killed") >= 6


@pytest.mark.parametrize(("mode", "sign"), [("min", 1), ("max", -1)])
def test_forecasts_are_in_the_metrics_units_and_hold_the_truth(toy, mode, sign):
    pool = toy.pool(30)
    study = Study(mode=mode, max_t=20, candidates=pool)
    for trial, config in enumerate(pool[:24]):
        for step in range(1, 21 if trial < 6 else 9):
            study.tell(trial, step, sign * 100 * toy.loss(config, step / 20))
    truths = {trial: sign * 100 * toy.loss(pool[trial], 1) for trial in range(6, 30)}
    forecasts = {trial: study.forecast(trial, step=20) for trial in truths}
    assert np.mean([0.02 < forecasts[t].cdf(truth) < 0.98 for t, truth in truths.items()]) > 0.7
    assert np.median([abs(forecasts[t].median - truth) for t, truth in truths.items()]) < 3
    assert study.forecast(0, 3).median == study.trials[0].values[2]
    assert math.isfinite(study.forecast(0, 60).median)


def test_an_endless_trial_draws_one_warning_and_is_stopped(toy):
    study = Study(candidates=toy.pool(3), seed=0)

    def value(config, step):
        assert step < 5000
        return toy.loss(config, step / 300)

    with pytest.warns(UserWarning, match="max_t") as caught:
        toy.run(study, value)
    assert len(caught) == 1
    assert study.done
    assert study.best.step >= 1000


def test_a_faulty_forecaster_warns_once_and_the_search_goes_on(toy, monkeypatch):
    monkeypatch.setattr(DAPFN, "forward", lambda *arguments: 1 / 0)
    study = Study(max_t=20, candidates=toy.pool(40), seed=0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        toy.run(study)
    assert [warning.category for warning in caught] == [RuntimeWarning]
    assert study.best.step == 20
    assert study.best.value < 0.05
    assert study.spent < 0.4 * 40 * 20
    for decision in study.decisions:
        assert "%" not in decision.reason
        assert decision.chance is decision.threshold is decision.forecast is None
    with pytest.raises(DaboError, match="forecaster has failed"):
        study.forecast(0, 21)


@pytest.mark.parametrize("end", ["kill", "finish", "diverge"])
def test_a_trial_that_has_ended_cannot_be_claimed(toy, end):
    study = Study(max_t=20, candidates=toy.pool(3), seed=0)
    study.tell(0, 1, 1.0)
    study.tell(0, 2, math.nan if end == "diverge" else 1.0)
    getattr(study, end, study.kill)(0)
    status, events = study.trials[0].status, len(study.record.events)
    with pytest.raises(DaboError, match=f"trial 0 is {status}"):
        study.claim(0)
    assert (study.trials[0].status, len(study.record.events)) == (status, events)


def test_only_a_reported_step_is_certain(toy):
    study = Study(max_t=20, candidates=toy.pool(3), seed=0)
    for step, value in [(4, 1.0), (8, 0.6), (16, 0.5)]:
        study.tell(0, step, value)
    assert study.forecast(0, 8).quantile(0.05) == study.forecast(0, 8).quantile(0.95) == 0.6
    for step in (2, 6, 12, 20):
        assert study.forecast(0, step).quantile(0.05) < study.forecast(0, step).quantile(0.95)


def test_torchs_random_state_and_threads_are_left_alone(toy, request):
    request.addfinalizer(lambda: torch.set_num_threads(1))
    torch.set_num_threads(2)
    before = torch.get_rng_state()
    toy.run(Study(SPACE, max_t=5, budget=8, seed=0))
    assert torch.get_num_threads() == 2
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mode": "minimum"}, "mode must be"),
        ({"max_t": 0}, "max_t must be"),
        ({"max_t": math.inf}, "max_t must be"),
        ({"budget": 2.5}, "budget must be"),
        ({"thoroughness": 0}, "thoroughness must be"),
        ({"seed": -1}, "seed must be"),
        ({"max_t": 5, "grace_period": 6}, "must not exceed max_t"),
        ({"space": None}, "needs a space"),
        ({"candidates": [3]}, "must be a dict"),
    ],
)
def test_a_wrong_argument_says_what_to_change(arguments, message):
    with pytest.raises(DaboError, match=message):
        Study(**{"space": SPACE} | arguments)


@pytest.mark.parametrize(
    ("report", "message"),
    [
        ((4, 1, 0.5), "no trial 4"),
        ((0, 0, 0.5), "step must be"),
        ((0, 1, None), "must be a number"),
    ],
)
def test_a_wrong_report_is_refused_and_changes_nothing(report, message):
    study = Study(candidates=[{"x": 1}])
    with pytest.raises(DaboError, match=message):
        study.tell(*report)
    assert study.trials[0].steps == []


def test_an_absurd_length_is_refused():
    with pytest.raises(DaboError, match="max_t must be at most"):
        Study(SPACE, max_t=10**30)


def test_a_job_owns_its_configuration(toy):
    study = Study({"lr": tune.uniform(0, 1), "net": {"decay": 0.1}}, max_t=2, budget=6, seed=0)
    toy.run(study, lambda config, step: config.pop("lr", 0) + config["net"].pop("decay", 0))
    assert all(trial.config.keys() == {"lr", "net"} for trial in study.trials)
    assert study.best.config["net"] == {"decay": 0.1}


@pytest.mark.filterwarnings("error")
def test_a_grid_that_the_budget_cannot_cover_is_said_once(toy):
    space = {"x": tune.grid_search([0.1 * n for n in range(9)]), "rate": 1}
    toy.run(Study(space, max_t=4, budget=9))
    with pytest.warns(UserWarning, match="each of the 9 grid cells") as caught:
        toy.run(Study(space, max_t=4, budget=5))
    assert len(caught) == 1
