"""Tune's own ways to repeat a configuration are taken for `repeat`."""

import numpy as np
import pytest
from ray import tune
from ray.tune.search import BasicVariantGenerator, Repeater, Searcher
from ray.tune.search.repeater import TRIAL_INDEX

import dabo
from dabo import DABOScheduler
from dabo.schedulers.tune._run.folds import folds_among


def assert_whole_mean(lab, run, key, values):
    best = dabo.best_step(lab.experiment)
    own = [
        t.config[key] for t in run.record.trials if t.reports and t.config["x"] == best.config["x"]
    ]
    assert sorted(own) == values and key not in best.config
    assert best.value == pytest.approx(lab.loss_at(best.config["x"], 2) + 0.1)
    assert run.analysis.best_trial.trial_id == best.trial_id


@pytest.mark.parametrize("propose", [None, pytest.param(False, marks=pytest.mark.slow)])
def test_folds_in_a_constant_grid_are_repeats_also_after_a_restore(lab, propose):
    def report(config, step):
        return {"loss": lab.loss_at(config["x"], step) + "abc".index(config["fold"]) / 10}

    def run(**options):
        return lab.run(
            lab.function(2, report=report),
            DABOScheduler(max_t=2, budget=9, seed=0, propose=propose),
            config={"x": tune.uniform(0, 1), "fold": tune.grid_search([*"abc"])},
            search_alg=BasicVariantGenerator(constant_grid_search=True),
            **options,
        )

    assert_whole_mean(lab, run(), "fold", [*"abc"])
    dabo.set_budget(lab.experiment, 16)
    again = run(resume=True)
    assert_whole_mean(lab, again, "fold", [*"abc"])
    assert again.record.spent == 16 and again.record.configurations <= 12


class Listening(Searcher):
    def __init__(self):
        super().__init__("loss", "min")
        self.asked, self.told = [], []

    def suggest(self, trial_id):
        self.asked.append(trial_id)
        return {"x": np.random.default_rng(len(self.asked)).random()}

    def on_trial_complete(self, trial_id, result=None, error=False):
        self.told.append(trial_id)


@pytest.mark.slow
@pytest.mark.parametrize("shown", [True, False])
def test_a_repeaters_trials_are_repeats(lab, shown):
    def report(config, step):
        assert (TRIAL_INDEX in config) == shown
        return {"loss": lab.loss_at(config["x"], step) + config.get(TRIAL_INDEX, 1) / 10}

    searcher, scheduler = Listening(), DABOScheduler(max_t=2, budget=12, seed=0)
    repeater = Repeater(searcher, 3, set_index=shown)
    run = lab.run(lab.function(2, report=report), scheduler, config={}, search_alg=repeater)
    assert len(searcher.asked) == 4 and sorted(searcher.told) == sorted(searcher.asked)
    assert scheduler.record.scoreboard.ranking[0].complete
    if shown:
        assert_whole_mean(lab, run, TRIAL_INDEX, [0, 1, 2])


@pytest.mark.parametrize(
    ("grids", "constant", "taken", "said"),
    [
        ({"data/cv_index": (3, 7), "batch": (32, 64)}, True, "data/cv_index", None),
        ({"part": ("fold_a", "fold_b")}, True, "part", None),
        ({"k": (0, 1, 2)}, True, "k", "is taken for a fold"),
        ({"seed": (1, 5), "fold": (0, 1)}, True, "seed", "only one key"),
        ({"optimiser": ("sgd", "adam")}, True, None, "repeat="),
        ({"seed": (0, 1)}, False, None, "repeat="),
        ({"layers": (1, 2, 3), "lr": (0.1, 0.2), "bias": (False, True)}, True, None, None),
    ],
)
def test_which_grids_are_folds(recwarn, grids, constant, taken, said):
    found = folds_among(grids, constant)
    assert (found and found.key) == taken
    assert [said in str(each.message) for each in recwarn] == [True] * bool(said)
