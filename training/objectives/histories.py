"""Turn whole tasks into partial searches, with the futures that the network must predict.

Which trials start and how far they run depends only on what was observed before, as in real use.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dabo._models.dapfn.history import History, Memory, pad_unstarted, squared_distances
from dabo._models.dapfn.tokens import DETAIL, anchors
from dabo._models.scale import fast_asinh
from dabo.training.priors.halving import ranks, successive_halving
from dabo.training.priors.landscapes import standardise
from dabo.training.priors.tasks import Tasks
from dabo.training.rng import BatchRng

Steering = Callable[[History], Tensor]
"""[tasks, trials]: what a policy maximises."""
POLICY_ROUNDS = 3


@dataclass(frozen=True)
class Episode:
    """A history, and two queries [tasks, trials, 2] about each trial's future: far, and near."""

    history: History
    targets: Tensor
    """The share of a full trial that each query asks about."""
    best: Tensor
    """The best value from now to the target, on the history's scale."""
    move: Tensor
    """`asinh(move / DETAIL)` of the move from the trial's anchor to its value at the target."""
    open: Tensor
    """False for a trial that has no future left."""
    likeness: Tensor | None = None
    """As in `Tasks`."""


def make_episode(
    tasks: Tasks,
    times: Tensor,
    started: int,
    candidates: int,
    rng: BatchRng,
    device: torch.device,
    acquisition: Steering | None = None,
) -> Episode:
    """With an `acquisition`, the trials that it favours are trained on, in a few rounds."""
    pool, points = tasks.curves.shape[1:]
    started = max(1, min(started, pool * 2 // 3))
    candidates = min(candidates, pool - started)
    ends = torch.ones(rng.tasks, pool) if tasks.ends is None else tasks.ends
    last = torch.searchsorted(times, ends.contiguous()).clamp(max=points - 1) + 1
    ranked = tasks.curves.nan_to_num(1e30, 1e30, 1e30)

    explored = max(1, round(started * rng.scalar(0.15, 1.0)))
    lengths = successive_halving(ranked[:, :explored], rng).minimum(last[:, :explored])
    picks = _promising(tasks.configs, ranked[:, :explored], lengths, started, candidates, rng)
    order = torch.cat([torch.arange(explored).expand(rng.tasks, -1), picks], 1)
    rows = torch.arange(rng.tasks)[:, None]
    later = successive_halving(ranked[rows, order[:, explored:started]], rng)
    lengths = torch.cat([lengths, later], 1)
    if acquisition:
        lengths = (lengths ** rng.uniform(0, 1, (1,))).round().long()
    # A search that cannot pause, or that buys depth, finishes its first trials whatever they show.
    finished = rng.flip(0.35, (1,)) & (torch.arange(started) < rng.log_uniform(0.8, 4, (1,)))
    lengths = lengths.masked_fill(finished, points).minimum(last[rows, order[:, :started]])

    parts = (tasks.configs, tasks.curves, ends, last[..., None])
    configs, curves, ends, last = (part[rows, order].to(device) for part in parts)
    times, lengths = times.to(device), lengths.to(device)
    memory = tasks.select(order).memory
    memory = memory and Memory(*(part.to(device) for part in vars(memory).values()))
    history = History.observe(configs, curves[:, :started], lengths, times, ends, memory)
    for _ in range(POLICY_ROUNDS if acquisition else 0):
        assert acquisition
        scores = acquisition(history)[:, :started].masked_fill(lengths == last[:, :started, 0], -1)
        chosen = ranks(-scores) < (started * rng.log_uniform(0.02, 0.3, (1,))).to(device)
        further = (lengths * rng.log_uniform(1.3, 6, (started,)).to(device)).ceil().long()
        lengths = torch.where(chosen, further.minimum(last[:, :started, 0]), lengths)
        history = History.observe(configs, curves[:, :started], lengths, times, ends, memory)
    return replace(_with_queries(history, curves, last, rng), likeness=tasks.likeness)


def _with_queries(history: History, curves: Tensor, last: Tensor, rng: BatchRng) -> Episode:
    trials, points = curves.shape[1:]
    seen = pad_unstarted(history.lengths[..., None], trials)
    left = (last - seen).clamp(min=1)
    to_the_end, far, near = rng.uniform(shape=(trials, 3)).to(curves.device).split(1, -1)
    ahead = [torch.where(to_the_end < 0.7, left, (far * left).long() + 1), (left + 1) ** near]
    asked = (seen + torch.cat(ahead, -1).long()).minimum(last) - 1
    future = curves.nan_to_num(torch.inf, torch.inf, torch.inf)
    future = future.masked_fill(torch.arange(points, device=curves.device) < seen, torch.inf)
    best = history.scale.squash(future.cummin(-1).values.gather(-1, asked)).float()
    move = history.scale.squash(curves.gather(-1, asked)).float() - anchors(history)
    is_open = (seen < last).expand_as(asked)
    return Episode(history, history.times[asked], best, fast_asinh(move / DETAIL), is_open)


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
