"""Noisy successive halving, over a batch of tasks."""

import torch
from torch import Tensor

from dabo.training.rng import BatchRng


def successive_halving(curves: Tensor, rng: BatchRng) -> Tensor:
    """[tasks, runs]: how far a noisy successive halving lets each curve run.

    In some tasks runs come one after another and cannot pause, so each faces only those before it.
    """
    runs, points = curves.shape[1:]
    lengths = torch.ones(rng.tasks, runs, dtype=torch.long)
    alive = torch.ones(rng.tasks, runs, dtype=torch.bool)
    rank_noise = rng.log_uniform(0.03, 1, (1,))
    survival = rng.uniform(0.45, 0.95, (1,))
    keep = rng.uniform(0.1, 1.1, (1,))
    in_turn = rng.flip(0.4, (1,))
    rung = 1
    while rung < points and runs:
        following = min(points, max(rung + 1, round(rung * rng.scalar(1.3, 2.6))))
        noisy_ranks = ranks(curves[..., rung - 1].masked_fill(~alive, torch.inf))
        count = alive.sum(1, keepdim=True)
        noisy_ranks = noisy_ranks + rank_noise * count * rng.normal((runs,))
        places = ranks(noisy_ranks.masked_fill(~alive, torch.inf))
        places = places - in_turn * places.cummin(1).values
        alive = alive & (places + rng.uniform(shape=(1,)) * ~in_turn < keep * count)
        # Some promoted runs are interrupted before the next rung.
        interrupted = rng.flip(0.15, (runs,)) & ~(in_turn & (places == 0))
        partway = rung + 1 + (rng.uniform(shape=(runs,)) * (following - rung - 1e-3)).long()
        lengths = torch.where(alive, torch.where(interrupted, partway, following), lengths)
        alive, rung, keep = alive & ~interrupted, following, survival
    return lengths


def ranks(values: Tensor) -> Tensor:
    return values.argsort(dim=1, stable=True).argsort(1).float()
