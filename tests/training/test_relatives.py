import json

import pandas as pd
import pytest
import torch

from dabo._posterior.forecaster import network_at
from dabo.training.data.corpus import read_corpus
from dabo.training.priors.diffusion import task_model
from dabo.training.priors.parametric import ParametricPrior
from dabo.training.priors.real import RealPrior
from dabo.training.priors.relatives import likeness, recalled, with_relatives
from dabo.training.rng import BatchRng, seeded

TIMES = torch.arange(1, 13) / 12


def test_real_kin_are_other_tasks_of_the_same_space(curve_rows, tmp_path):
    lone = curve_rows("lone").assign(config=[json.dumps({"depth": n}) for n in range(24)])
    pd.concat([curve_rows("a"), curve_rows("b", seed=1), lone]).to_parquet(tmp_path / "t.parquet")
    prior = RealPrior(read_corpus([tmp_path]))
    assert prior.siblings == [[1], [0], [2]]
    assert prior.draw(3, 10, TIMES, seeded(0), [40, 8]).curves.shape == (3, 58, 12)


def test_diffusion_kin_are_the_other_tasks_of_a_family(tiny_work):
    prior = task_model.DiffusionPrior(sorted(tiny_work.glob("task-diffusion-shards/*.parquet")))
    assert prior.siblings[:4] == [[1], [0], [3], [2]]
    drawn = prior.draw(2, 32, TIMES, seeded(0), [32])
    own, kin = drawn.configs[..., 0].split(32, 1)
    assert torch.equal(own.sort().values, kin.sort().values)


@pytest.mark.parametrize("runs", [1, 3])
def test_likeness_runs_from_the_same_to_reversed(runs):
    kin, generator = [48] * runs, seeded(0)
    tasks = ParametricPrior().draw(120 // runs, 30, TIMES, generator, kin)
    rng = BatchRng(len(tasks.curves), generator)
    tasks, relatives = with_relatives(tasks, kin, TIMES, 4, rng)
    memory = recalled(network_at(None), relatives, tasks.configs)
    assert memory.hints.shape == (120 // runs, runs, 30, 2)
    alike = likeness(memory, tasks.curves)
    assert alike.min() < -0.4 and alike.max() > 0.7 and alike.median() > 0.15
