"""The advice on the space, after whole searches with default arguments."""

import math

import numpy as np
import pytest
from ray import tune

from dabo import Study
from dabo.report import write_report

SPACE = {
    "lr": tune.loguniform(1e-4, 0.1),
    "decay": tune.uniform(0, 1),
    "unused": tune.uniform(0, 1),
}


def edges_after_a_search(best_lr, seed, page):
    study, rng = Study(SPACE, max_t=20, budget=200, seed=seed), np.random.default_rng(seed)
    while job := study.ask():
        floor = math.log10(job.config["lr"] / best_lr) ** 2 / 4 + (job.config["decay"] - 0.4) ** 2
        for step in range(job.start + 1, job.stop + 1):
            study.tell(job.trial, step, 0.2 + floor + 1 / step + rng.normal(0, 0.01))
    return write_report(study, page)["space"]["edges"]


@pytest.mark.slow
@pytest.mark.parametrize(("best_lr", "right"), [(0.005, {}), (0.5, {"lr": "high"})])
def test_an_edge_is_named_only_where_the_optimum_lies_beyond_it(best_lr, right, tmp_path):
    found = [edges_after_a_search(best_lr, seed, tmp_path / "page.html") for seed in range(10)]
    assert all(edges in ({}, right) for edges in found) and found.count(right) >= 7
