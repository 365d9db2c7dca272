"""Many trials that tie with the best, as classifiers do at chance level."""

import numpy as np
import pytest

from dabo import Study
from dabo.policy import POLICIES

CHANCE_LEVEL = 0.693
AMID_TIES, ELSEWHERE = {"x": 0.045}, {"x": 0.9}


@pytest.fixture
def next_start(toy, scripted):
    """After `ties` runs at chance level and three worse ones, with a forecaster that likes them."""
    misled = scripted(lambda config, share: CHANCE_LEVEL + 0.01 * config["x"], doubt=0.2)

    def value(config, step):
        return CHANCE_LEVEL + 0.01 * config["x"] if config["x"] < 0.5 else 2.0

    def choose(ties, warm_start=False, policy="default"):
        runs = [{"x": x} for x in [*(0.01 * i for i in range(ties)), 0.7, 0.8, 1.0]]
        study = Study(max_t=1, budget=50, candidates=runs, seed=0, model=misled, policy=policy)
        if warm_start:
            for trial, config in enumerate(runs):
                study.tell(trial, 1, value(config, 1))
        else:
            toy.run(study, value, jobs=len(runs))
        study.add(AMID_TIES)
        study.add(ELSEWHERE)
        return study.ask().config

    return choose


def test_the_search_leaves_a_region_where_many_trials_tie_with_the_best(next_start):
    assert next_start(ties=8) == ELSEWHERE


def test_a_few_ties_are_no_plateau(next_start):
    assert next_start(ties=4) == AMID_TIES


def test_a_warm_start_that_converged_still_points_to_its_best(next_start):
    assert next_start(ties=8, warm_start=True) == AMID_TIES


def test_the_papers_policy_follows_the_forecast_onto_a_plateau(next_start):
    assert next_start(ties=8, policy="paper") == AMID_TIES


@pytest.mark.parametrize(("ties", "share"), [(0, 0), (4, 0), (6, 0.125), (8, 0.25), (100, 0.25)])
def test_a_plateau_makes_some_decisions_ignore_cost(ties, share):
    policy, rng = POLICIES["default"], np.random.default_rng(0)
    chances, costs = np.array([0.01, 0.02]), np.array([0.1, 1])
    choices = [policy.scores(chances, costs, rng, ties).argmax() for _ in range(4000)]
    assert np.mean(choices) == pytest.approx(share, abs=0.02)
