"""Turn whole tasks into partial searches, with no help from a network.

Which trials start and how far they run depends only on what was observed before, as in real use.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from dabo._models.dapfn.history import History, Memory, squared_distances
from dabo.training.priors.halving import ranks, successive_halving
from dabo.training.priors.landscapes import standardise
from dabo.training.priors.tasks import Tasks
from dabo.training.rng import BatchRng


class Searches(NamedTuple):
    """A batch of searches with their futures. The started trials come first."""

    configs: Tensor
    curves: Tensor
    """[tasks, trials, points], whole."""
    ends: Tensor
    lengths: Tensor
    """[tasks, started]: the points that have been observed."""
    times: Tensor

    @property
    def last(self) -> Tensor:
        """[tasks, trials]: the points that each trial has in all."""
        return torch.searchsorted(self.times, self.ends.contiguous() + 1e-6)

    def history(self, memory: Memory | None = None) -> History:
        curves = self.curves[:, : self.lengths.shape[1]]
        return History.observe(self.configs, curves, self.lengths, self.times, self.ends, memory)

    def reordered(self, order: Tensor, lengths: Tensor) -> "Searches":
        picked = torch.arange(len(order), device=order.device)[:, None], order
        configs, curves, ends = (part[picked] for part in self[:3])
        return Searches(configs, curves, ends, lengths, self.times)


def partial_searches(
    tasks: Tasks, times: Tensor, started: int, candidates: int, rng: BatchRng
) -> Searches:
    pool, points = tasks.curves.shape[1:]
    started = max(1, min(started, pool * 4 // 5))
    candidates = min(candidates, pool - started)
    whole = Searches(tasks.configs, tasks.curves, tasks.ends, torch.empty(0), times)
    last, ranked = whole.last, tasks.curves.nan_to_num(1e30, 1e30, 1e30)

    explored = max(1, round(started * rng.scalar(0.15, 1.0)))
    lengths = successive_halving(ranked[:, :explored], rng).minimum(last[:, :explored])
    picks = _promising(tasks.configs, ranked[:, :explored], lengths, started, candidates, rng)
    order = torch.cat([torch.arange(explored).expand(rng.tasks, -1), picks], 1)
    rows = torch.arange(rng.tasks)[:, None]
    later = successive_halving(ranked[rows, order[:, explored:started]], rng)
    lengths = torch.cat([lengths, later], 1)
    # A young search has looked at its trials only briefly.
    lengths = (lengths ** rng.uniform(0, 4, (1,)).clamp(max=1)).round().long()
    # A search that cannot pause, or that buys depth, finishes its first trials whatever they show.
    finished = rng.flip(0.3, (1,)) & (torch.arange(started) < rng.log_uniform(0.8, 4, (1,)))
    lengths = lengths.masked_fill(finished, points).minimum(last[rows, order[:, :started]])
    return whole.reordered(order, lengths)


def _promising(
    configs: Tensor, curves: Tensor, lengths: Tensor, started: int, candidates: int, rng: BatchRng
) -> Tensor:
    """The rest of the started trials, then the candidates: mostly where the explored did well."""
    explored, points = curves.shape[1:]
    best = curves.masked_fill(torch.arange(points) >= lengths[..., None], torch.inf).amin(-1)
    targets = standardise(-torch.special.ndtri((ranks(best) + 0.5) / explored))
    distances = squared_distances(configs, explored)
    kernel = (-distances / (distances.mean((1, 2), keepdim=True) + 1e-6)).exp()
    weights = torch.linalg.solve(
        kernel[:, :explored] + 0.1 * torch.eye(explored), targets[..., None]
    )
    scores = standardise((kernel[:, explored:] @ weights)[..., 0])
    scores = scores + rng.normal(scores.shape[1:]) * rng.log_uniform(0.1, 1.5, (1,))
    count = started - explored + candidates
    # A few are taken at random, as a search that explores would.
    at_random = torch.arange(scores.shape[1]) < count // 4
    picks = scores.masked_fill(at_random, torch.inf).topk(count).indices
    return explored + picks.gather(1, rng.uniform(shape=(count,)).argsort(1))
