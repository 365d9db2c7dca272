import json

import pandas as pd
import pytest
import torch

from dabo._posterior.forecaster import network_at
from dabo.training.data.corpus import read_corpus
from dabo.training.priors.diffusion import task_model
from dabo.training.priors.diffusion.unet import load_unet
from dabo.training.priors.parametric import ParametricPrior
from dabo.training.priors.real import RealPrior
from dabo.training.priors.relatives import with_relatives
from dabo.training.rng import BatchRng, seeded

TIMES = torch.arange(1, 13) / 12


def test_real_kin_are_other_tasks_of_the_same_space(curve_rows, tmp_path):
    lone = curve_rows("lone").assign(config=[json.dumps({"depth": n}) for n in range(24)])
    pd.concat([curve_rows("a"), curve_rows("b", seed=1), lone]).to_parquet(tmp_path / "t.parquet")
    prior = RealPrior(read_corpus([tmp_path]))
    assert prior.siblings == [[1], [0], [2]]
    assert prior.draw(3, 10, TIMES, seeded(0), [40, 8]).curves.shape == (3, 58, 12)


def test_a_diffusion_family_shares_its_landscape(tiny_work, sample_tasks, tmp_path):
    unet = load_unet(tiny_work / "task-diffusion.safetensors", task_model.KIND)
    tasks = task_model.compose_tasks(unet, RealPrior(sample_tasks), 24, 64, 2, seeded(0))
    levels = torch.stack([task.curves.nan_to_num(10).mean(1).argsort().argsort() for task in tasks])
    alike = levels.float().corrcoef()
    assert alike.diagonal(1)[::2].mean() > 0.4 > 2 * alike.diagonal(4).mean().abs()
    assert not torch.equal(levels[0], levels[1])

    task_model.write_shard(tmp_path / "shard.parquet", tasks[:4])
    drawn = task_model.DiffusionPrior([tmp_path / "shard.parquet"]).draw(
        2, 64, TIMES, seeded(0), [64]
    )
    own, kin = drawn.configs[..., 0].split(64, 1)
    assert torch.equal(own.sort().values, kin.sort().values)


@pytest.mark.parametrize("runs", [1, 3])
def test_likeness_runs_from_the_same_to_reversed(runs):
    kin, generator = [48] * runs, seeded(0)
    tasks = ParametricPrior().draw(120 // runs, 30, TIMES, generator, kin)
    rng = BatchRng(len(tasks.curves), generator)
    warm = with_relatives(tasks, kin, TIMES, 4, network_at(None), rng)
    assert warm.memory.hints.shape == (120 // runs, runs, 30, 2)
    assert warm.likeness.min() < -0.4 and warm.likeness.max() > 0.7
    assert warm.likeness.median() > 0.15
