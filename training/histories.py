"""Turn whole tasks into searches caught midway, with the futures that the network must predict.

Which trials start and how far they run depends only on what was observed before, as in real use.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from dabo.features import DETAIL, anchors
from dabo.history import History, pad_unstarted, squared_distances
from dabo.scale import fast_asinh
from dabo.training.landscapes import Dice, standardise
from dabo.training.tasks import Tasks


@dataclass(frozen=True)
class Episode:
    """A history, and questions [tasks, trials, asked] about each trial's future."""

    history: History
    targets: Tensor
    """The share of a full trial that each question asks about."""
    best: Tensor
    """The best value from now to the target, on the history's scale."""
    move: Tensor
    """`asinh(move / DETAIL)` of the move from the trial's anchor to its value at the target."""
    open: Tensor
    """False for a trial that has no future left."""


def make_episode(
    tasks: Tasks, times: Tensor, started: int, candidates: int, dice: Dice, device: torch.device
) -> Episode:
    pool, points = tasks.curves.shape[1:]
    started = max(1, min(started, pool * 2 // 3))
    candidates = min(candidates, pool - started)
    ranked = tasks.curves.nan_to_num(1e30, 1e30, 1e30)

    explored = max(1, round(started * dice.scalar(0.15, 1.0)))
    lengths = race(ranked[:, :explored], dice)
    picks = _promising(tasks.configs, ranked[:, :explored], lengths, started, candidates, dice)
    order = torch.cat([torch.arange(explored).expand(dice.tasks, -1), picks], 1)
    rows = torch.arange(dice.tasks)[:, None]
    lengths = torch.cat([lengths, race(ranked[rows, order[:, explored:started]], dice)], 1)

    seen = pad_unstarted(lengths[..., None], started + candidates)
    left = (points - seen).clamp(min=1)
    shape = (started + candidates, 1)
    far = torch.where(dice.flip(0.6, shape), left, (dice.uniform(shape=shape) * left).long() + 1)
    near = ((left + 1) ** dice.uniform(shape=shape)).long()
    asked = (seen - 1 + torch.cat([far, near], -1)).clamp(max=points - 1)

    configs, curves = tasks.configs[rows, order].to(device), tasks.curves[rows, order].to(device)
    times, lengths, seen, asked = (part.to(device) for part in (times, lengths, seen, asked))
    history = History.observe(configs, curves[:, :started], lengths, times)
    future = curves.nan_to_num(torch.inf, torch.inf, torch.inf)
    future = future.masked_fill(torch.arange(points, device=device) < seen, torch.inf)
    best = history.scale.squash(future.cummin(-1).values.gather(-1, asked)).float()
    move = history.scale.squash(curves.gather(-1, asked)).float() - anchors(history)
    return Episode(
        history, times[asked], best, fast_asinh(move / DETAIL), (seen < points).expand_as(asked)
    )


def race(curves: Tensor, dice: Dice) -> Tensor:
    """[tasks, runs]: how far a noisy successive halving lets each curve run."""
    runs, points = curves.shape[1:]
    lengths = torch.ones(dice.tasks, runs, dtype=torch.long)
    alive = torch.ones(dice.tasks, runs, dtype=torch.bool)
    whim = dice.log_uniform(0.03, 1, (1,))
    survival = dice.uniform(0.45, 0.95, (1,))
    keep = dice.uniform(0.1, 1.1, (1,))
    rung = 1
    while rung < points and runs:
        following = min(points, max(rung + 1, round(rung * dice.scalar(1.3, 2.6))))
        standing = _ranks(curves[..., rung - 1].masked_fill(~alive, torch.inf))
        count = alive.sum(1, keepdim=True)
        standing = standing + whim * count * dice.normal((runs,))
        places = _ranks(standing.masked_fill(~alive, torch.inf))
        alive = alive & (places + dice.uniform(shape=(1,)) < keep * count)
        # Some promoted runs are caught before the next rung.
        caught = dice.flip(0.15, (runs,))
        partway = rung + 1 + (dice.uniform(shape=(runs,)) * (following - rung - 1e-3)).long()
        lengths = torch.where(alive, torch.where(caught, partway, following), lengths)
        alive, rung, keep = alive & ~caught, following, survival
    return lengths


def _promising(
    configs: Tensor, curves: Tensor, lengths: Tensor, started: int, candidates: int, dice: Dice
) -> Tensor:
    """The rest of the started trials, then the candidates: mostly where the explored did well."""
    explored, points = curves.shape[1:]
    best = curves.masked_fill(torch.arange(points) >= lengths[..., None], torch.inf).amin(-1)
    merit = standardise(-torch.special.ndtri((_ranks(best) + 0.5) / explored))
    distances = squared_distances(configs, explored)
    kernel = (-distances / (distances.mean((1, 2), keepdim=True) + 1e-6)).exp()
    weights = torch.linalg.solve(kernel[:, :explored] + 0.1 * torch.eye(explored), merit[..., None])
    scores = standardise((kernel[:, explored:] @ weights)[..., 0])
    scores = scores + dice.normal(scores.shape[1:]) * dice.log_uniform(0.1, 1.5, (1,))
    count = started - explored + candidates
    # A few are taken blindly, as a search that explores would.
    blind = torch.arange(scores.shape[1]) < count // 4
    picks = scores.masked_fill(blind, torch.inf).topk(count).indices
    return explored + picks.gather(1, dice.uniform(shape=(count,)).argsort(1))


def _ranks(values: Tensor) -> Tensor:
    return values.argsort(dim=1, stable=True).argsort(1).float()
