"""Ties a synthetic task's curves to its configurations, so that neighbours say something."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from dabo.history import squared_distances
from dabo.training.diffusion.shapes import POINTS, split_trend
from dabo.training.landscapes import Landscape, blend, standardise

TRAIT_WEIGHTS = torch.tensor([6.0, 1.0, 1.0])


def place(traits: Tensor, landscape: Landscape) -> Tensor:
    """The row of `traits` (best value, first value, jitter) that each configuration gets.

    Every row is used once, so early values say as much about late ones as in the real task.
    """
    basis, triangle = torch.linalg.qr(_normal_scores(traits))
    whitened = basis * triangle.diagonal().sign()
    match = (_normal_scores(_fields(landscape)) * TRAIT_WEIGHTS) @ whitened.T
    return torch.from_numpy(linear_sum_assignment(match, maximize=True)[1])


def related_noise(landscape: Landscape) -> Tensor:
    """[pool, POINTS] of starting noise. Neighbours share much of its trend, little of the rest."""
    dice, pool = landscape.dice, landscape.configs.shape[1]
    distances = squared_distances(landscape.configs * landscape.importance.mT, pool)[0].double()
    closeness = (-distances / (dice.scalar(0.1, 1.5) * distances.mean() + 1e-9)).exp()
    root = torch.linalg.cholesky(closeness + 0.01 * torch.eye(pool)).float()
    shared, own = root @ dice.normal((pool, POINTS))[0], dice.normal((pool, POINTS))[0]
    slow, fast = (
        share**0.5 * shared + (1 - share) ** 0.5 * own
        for share in (dice.scalar(0.3, 0.9), 0.4 * dice.scalar() ** 3)
    )
    return fast + split_trend(slow - fast)[0]


def _fields(landscape: Landscape) -> Tensor:
    """[pool, 3]. A learning-rate-like pace has a best value, and is slow below it, noisy above."""
    dice = landscape.dice
    pace, quality, start, jitter = landscape.fields(4).split(1, -1)
    pace = blend(landscape.trends(1), pace, 1 - dice.log_uniform(0.005, 0.6))
    excess = pace - dice.uniform(-0.6, 1.6)
    valley = standardise(torch.where(excess > 0, excess * dice.log_uniform(0.5, 4), -excess))
    shut = dice.flip(0.3) * (1 - landscape.gate())
    quality = quality + dice.log_uniform(0.15, 4) * (valley + 2 * shut)
    quality = standardise(quality) + dice.log_uniform(0.02, 0.5) * dice.normal(quality.shape[1:])
    start = blend(-pace, start, dice.uniform(0, 0.9))
    jitter = blend(pace, jitter, dice.uniform(0, 0.9))
    return torch.cat([quality, start, jitter], -1)[0]


def _normal_scores(values: Tensor) -> Tensor:
    ranks = values.argsort(dim=0, stable=True).argsort(0)
    return torch.special.ndtri((ranks + 0.5) / len(values))
