import pytest
import torch

from dabo.training.objectives.histories import make_episode, successive_halving
from dabo.training.priors.parametric import ParametricPrior
from dabo.training.priors.tasks import Tasks
from dabo.training.rng import BatchRng

TIMES = torch.arange(1, 21) / 20


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def test_how_far_a_curve_runs_never_depends_on_its_future():
    curves = torch.rand(8, 40, 20, generator=seeded())
    lengths = successive_halving(curves, BatchRng(8, seeded()))
    spoiled = curves.masked_fill(torch.arange(20) >= lengths[..., None], -9)
    assert torch.equal(successive_halving(spoiled, BatchRng(8, seeded())), lengths)
    assert lengths.min() == 1
    assert lengths.max() == 20


def test_targets_are_the_best_until_then_and_the_value_then():
    valley = (torch.arange(20.0) - 9).abs()
    tasks = Tasks(torch.rand(4, 30, 2, generator=seeded()), valley.expand(4, 30, 20))
    episode = make_episode(tasks, TIMES, 10, 5, BatchRng(4, seeded()), torch.device("cpu"))
    best = episode.history.scale.restore(episode.best)
    for task in range(4):
        for trial, seen in enumerate([*episode.history.lengths[task].tolist(), *[0] * 5]):
            assert episode.open[task, trial, 0] == (seen < 20)
            if seen < 20:
                target = round(episode.targets[task, trial, 0].item() * 20)
                expected = valley[seen:target].min().item()
                assert best[task, trial, 0].item() == pytest.approx(expected, abs=1e-3)


def test_the_parametric_prior_is_seeded_and_neighbours_are_alike():
    near, far = [], []
    for seed in range(12):
        tasks = ParametricPrior().draw(4, 200, TIMES, seeded(seed))
        again = ParametricPrior().draw(4, 200, TIMES, seeded(seed))
        assert torch.equal(tasks.curves.nan_to_num(), again.curves.nan_to_num())
        assert tasks.configs.abs().max() <= 0.5
        ranks = tasks.curves[..., -1].nan_to_num(1e30).argsort().argsort().float()
        nearest = torch.cdist(tasks.configs, tasks.configs).argsort()[..., 1]
        near.append((ranks - ranks.gather(1, nearest)).abs().mean())
        far.append((ranks - ranks.roll(1, 1)).abs().mean())
    assert sum(near) < 0.8 * sum(far)
