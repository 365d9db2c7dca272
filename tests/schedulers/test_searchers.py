"""Where configurations come from: the model, Tune's samples, or another library's searcher."""

from importlib import import_module

import numpy as np
import pytest
from ray import tune
from ray.tune.search import ConcurrencyLimiter

from dabo import DABOScheduler


def test_by_default_the_model_proposes_from_the_whole_space(lab, foresight):
    space = {
        "x": tune.uniform(0, 1),
        "kind": tune.choice([int, float]),
        "nested": {"depth": tune.randint(1, 5), "double": tune.sample_from(lambda c: 2 * c["x"])},
    }
    scheduler = DABOScheduler(max_t=12, budget=40, seed=0)
    run = lab.run(lab.function(), scheduler, config=space, num_samples=6)
    run.assert_nothing_wasted_or_lost()
    assert (run.record.settings.proposes, run.record.spent, run.warnings) == (True, 40, [])
    assert len(run.trained) == len(run.record.trials) <= 6
    configs = {known.id: known.config for known in run.record.trials}
    assert {trial.trial_id: trial.config for trial in run.analysis.trials} == configs
    for trial in run.analysis.trials:
        assert trial.config["kind"] in (int, float)
        assert trial.config["nested"]["double"] == 2 * trial.config["x"]
        assert trial.evaluated_params["nested/depth"] == trial.config["nested"]["depth"]
    assert scheduler.best.config["x"] == pytest.approx(0.3, abs=0.1)


def test_a_sample_from_that_draws_at_random_makes_it_choose_and_say_so(lab):
    space = {"x": tune.sample_from(lambda: np.random.rand())}
    run = lab.run(lab.function(), DABOScheduler(max_t=3, budget=9, seed=0), config=space)
    assert len({trial.config["x"] for trial in run.record.trials}) == 12
    for trial in (trial for trial in run.record.trials if trial.reports):
        assert trial.values[0] == lab.loss_at(trial.config["x"], 1)
    assert len(run.warnings) == 1
    assert "sample_from" in run.warnings[0]


def test_own_searcher_runs_every_grid_cell_and_credits_it_with_its_own_reports(lab):
    cells = [{"size": 1}, {"size": 2}, {"size": 3}]
    space = {"x": tune.uniform(0, 1), "model": tune.grid_search(cells)}
    train = lab.function(report=lambda c, n: {"loss": c["model"]["size"] + c["x"] / n})
    scheduler = DABOScheduler(max_t=3, budget=100, seed=0)
    run = lab.run(train, scheduler, config=space, num_samples=5, search_alg=scheduler.searcher())
    assert run.fates == {"finished": 5}
    assert [trial.config["model"] for trial in run.record.trials[:3]] == cells
    for trial in run.record.trials:
        assert trial.values[0] == trial.config["model"]["size"] + trial.config["x"]


def optuna_search(**options):
    from ray.tune.search.optuna import OptunaSearch

    return OptunaSearch(seed=0, **options)


@pytest.mark.slow
def test_optuna_hears_the_last_result_of_every_started_trial(lab):
    search = optuna_search(points_to_evaluate=[{"x": 0.99}, {"x": 0.98}])
    scheduler = DABOScheduler(max_t=6, budget=40, seed=0)
    options = {"search_alg": search, "num_samples": 100, "max_concurrent_trials": 1}
    run = lab.run(lab.function(), scheduler, **options)
    run.assert_nothing_wasted_or_lost()
    assert run.record.spent == 40
    assert all(trial.reports for trial in run.record.trials[:2])
    assert len(run.record.trials) < 60
    heard = {t.params["x"]: t.value for t in search._ot_study.trials if t.state.name == "COMPLETE"}
    assert heard == {t.config["x"]: t.reports[-1].value for t in run.record.trials if t.reports}


def test_batches_stay_batches_and_paused_trials_do_not_hold_up_the_next(lab, foresight):
    search, heard_at = optuna_search(), []

    class CountHeard(tune.Callback):
        def on_trial_result(self, *args, **info):
            states = [trial.state.name for trial in search._ot_study.trials]
            heard_at.append((len(states), states.count("COMPLETE")))

    options = {"search_alg": ConcurrencyLimiter(search, 3, batch=True), "callbacks": [CountHeard()]}
    run = lab.run(lab.function(), num_samples=12, **options)
    run.assert_nothing_wasted_or_lost()
    assert len(run.record.trials) == 12
    assert all(heard % 3 == 0 and asked - heard <= 3 for asked, heard in heard_at)
    assert run.record.spent < 12 * 12 / 2


@pytest.mark.slow
def test_hyperopt(lab):
    from ray.tune.search.hyperopt import HyperOptSearch

    search = HyperOptSearch(random_state_seed=0, points_to_evaluate=[{"x": 0.99}, {"x": 0.98}])
    run = lab.run(lab.function(), DABOScheduler(max_t=6, seed=0), search_alg=search, num_samples=24)
    run.assert_nothing_wasted_or_lost()
    assert [trial.required for trial in run.record.trials[:3]] == [True, True, False]
    losses = [loss for loss in search._hpopt_trials.losses() if loss is not None]
    assert sorted(losses) == sorted(t.reports[-1].value for t in run.record.trials if t.reports)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("library", "module", "name"),
    [
        ("bayes_opt", "bayesopt", "BayesOptSearch"),
        ("hebo", "hebo", "HEBOSearch"),
    ],
)
def test_a_gaussian_process_searcher_gives_all_its_samples(lab, foresight, library, module, name):
    pytest.importorskip(library)
    search = getattr(import_module(f"ray.tune.search.{module}"), name)()
    space = {"x": tune.uniform(0, 1), "y": tune.uniform(0, 1), "z": tune.uniform(0, 1)}
    run = lab.run(lab.function(), search_alg=search, config=space, num_samples=14)
    run.assert_nothing_wasted_or_lost()
    assert len(run.record.trials) == 14
    assert run.record.best()[1].step == 12


@pytest.mark.parametrize("arguments", [{}, {"baseline": {"x": 0.9, "rate": 9}, "max_t": "epochs"}])
def test_sample_from_is_called_once_for_each_sample(lab, arguments):
    calls = []

    def counted(config):
        calls.append(config["x"])
        return len(calls)

    space = {"x": tune.uniform(0, 1), "epochs": 2, "rate": tune.sample_from(counted)}
    scheduler = DABOScheduler(**{"max_t": 2, "budget": 8, "seed": 0} | arguments)
    trials = lab.run(lab.function(), scheduler, config=space, num_samples=4).record.trials
    assert calls == [trial.config["x"] for trial in trials if trial.config["rate"] != 9]
