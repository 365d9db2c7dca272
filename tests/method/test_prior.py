import numpy as np
import pytest
from ray import tune

from dabo import Study
from dabo._acquisition.prior import prior_weights
from dabo.policy import Policy

SPACE = {"x": tune.uniform(0, 1), "rate": tune.loguniform(1e-4, 1)}


def offset(config):
    return max(abs(config["x"] - 0.5), abs(np.log10(config["rate"]) / 4 + 0.5))


@pytest.mark.parametrize("seed", range(3))
def test_the_first_trial_lies_near_the_middle_of_the_ranges(seed):
    assert offset(Study(SPACE, max_t=5, seed=seed).ask().config) < 0.2


def test_so_does_the_first_of_a_pool(toy):
    config = Study(max_t=5, candidates=toy.pool(200), seed=0).ask().config
    assert max(abs(value - 0.5) for value in config.values()) < 0.2


def test_the_papers_policy_starts_anywhere():
    studies = [Study(SPACE, max_t=5, seed=seed, policy="paper") for seed in range(8)]
    assert max(offset(study.ask().config) for study in studies) > 0.4


def test_workers_that_start_at_once_spread_out():
    study = Study(SPACE, max_t=5, seed=0)
    assert np.ptp([study.ask().config["x"] for _ in range(8)]) > 0.4


def test_results_outweigh_the_middle(toy):
    study = Study(SPACE, max_t=5, budget=80, seed=0)
    toy.run(study, lambda config, step: config["x"] + 1 / step)
    assert study.best.config["x"] < 0.03


def test_the_middle_draws_the_search_less_as_trials_start():
    untried = np.linspace(0, 0.5, 9)[:, None]
    early, late = (prior_weights(untried, started, Policy()) for started in (2, 200))
    assert early[0] > 2 * early[-1]
    assert 1 < late[0] / late[-1] < 1.05
