import itertools
import math

import numpy as np
import pytest
from ray import tune

from dabo import Study
from dabo._acquisition.candidates import SURVEY

SPACE = {f"x{index}": tune.uniform(0, 1) for index in range(4)}


def bowl(config, step):
    return sum((x - 0.3) ** 2 for x in config.values()) + math.exp(-step / 2)


def gaps(configs):
    """From each configuration to the nearest of those before it."""
    points = np.array([list(config.values()) for config in configs])
    return [np.linalg.norm(points[:n] - points[n], axis=1).min() for n in range(1, len(points))]


@pytest.mark.parametrize("seed", range(3))
def test_proposals_survey_the_space_and_then_close_in(toy, seed):
    study = Study(SPACE, max_t=6, budget=180, seed=seed)
    toy.run(study, bowl)
    configs = [trial.config for trial in study.trials]
    assert min(gaps(configs[:SURVEY])) > 0.2
    assert min(gaps(configs)) < 0.15
    # About one random configuration in 500 lies this near the optimum.
    assert math.dist(study.best.config.values(), [0.3] * 4) < 0.14


def test_workers_that_ask_at_once_get_different_regions():
    study = Study(SPACE, max_t=6, budget=180, seed=0)
    first = study.ask()
    study.tell(first.trial, 1, bowl(first.config, 1))
    jobs = [study.ask() for _ in range(12)]
    assert min(gaps([job.config for job in jobs if not job.start])) > 0.2


def test_the_gap_keeps_no_configuration_of_a_small_space_out(toy):
    space = {"depth": tune.randint(0, 6), "kind": tune.choice(list("abcde"))}
    study = Study(space, max_t=1, budget=30, seed=0)
    toy.run(study, lambda config, step: config["depth"])
    tried = {tuple(trial.config.values()) for trial in study.trials}
    assert tried == set(itertools.product(range(6), "abcde"))
