import pytest
import torch

from dabo._posterior.forecaster import network_at
from dabo.training.objectives.dapfn import futures_of
from dabo.training.objectives.searches import partial_searches
from dabo.training.objectives.steering import steered
from dabo.training.priors.halving import successive_halving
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
    ends = TIMES[torch.randint(5, 20, (4, 30), generator=seeded())]
    tasks = Tasks(torch.rand(4, 30, 2, generator=seeded()), valley.expand(4, 30, 20), ends)
    searches = partial_searches(tasks, TIMES, 10, 5, BatchRng(4, seeded()))
    history = searches.history()
    futures = futures_of(searches, history, BatchRng(4, seeded()))
    best, final = history.scale.restore(futures.best), history.final_scale.restore(futures.final)
    for task in range(4):
        for trial, seen in enumerate([*history.lengths[task].tolist(), *[0] * 5]):
            last, asked = round(searches.ends[task, trial].item() * 20), (task, trial, 0)
            assert futures.open[asked] == (seen < last)
            if seen < last:
                target = round(futures.targets[asked].item() * 20)
                assert seen < target <= last
                assert best[asked].item() == pytest.approx(
                    valley[seen:target].min().item(), abs=1e-3
                )
                assert final[asked].item() == pytest.approx(valley[target - 1].item(), abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_rule_steers_towards_good_trials_without_seeing_their_futures(seed):
    configs = torch.rand(12, 60, 2, generator=seeded()) - 0.5
    curves = (configs - 0.2).norm(dim=-1, keepdim=True) + 0.1 / TIMES
    tasks = Tasks(configs, curves, torch.ones(12, 60))
    before = partial_searches(tasks, TIMES, 8, 30, BatchRng(12, seeded(seed)))
    after, _ = steered(network_at(None), before, None, 14, BatchRng(12, seeded(seed)))
    assert after.lengths.shape == (12, 14) and (after.lengths[:, :8] >= before.lengths).all()
    assert after.curves[:, 8:14].mean() < after.curves[:, 14:].mean()

    unseen = torch.arange(20) >= torch.nn.functional.pad(after.lengths, (0, 24))[..., None]
    places = torch.cdist(before.configs, after.configs).argmin(-1)[..., None].expand(-1, -1, 20)
    spoiled = before._replace(curves=after.curves.masked_fill(unseen, -9).gather(1, places))
    again, _ = steered(network_at(None), spoiled, None, 14, BatchRng(12, seeded(seed)))
    assert torch.equal(again.lengths, after.lengths)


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
