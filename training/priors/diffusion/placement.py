"""Ties a synthetic task's curves to its configurations, so that neighbours say something."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from dabo._models.dapfn.history import squared_distances
from dabo.training.data.labels import POINTS
from dabo.training.priors.diffusion.shapes import split_trend
from dabo.training.priors.landscapes import Landscape, blend, standardise

WEIGHTS = torch.tensor([6.0, 1.0, 0.7, 0.5, 0.5])


def place(statistics: Tensor, fields: Tensor) -> Tensor:
    """The row of `statistics` that each configuration gets, by its `fields`.

    Its columns are the first few of a curve's best value, first value, jitter, early value and
    last gain.
    Every row is used once, so early values say as much about late ones as in the real task.
    """
    basis, triangle = torch.linalg.qr(_normal_scores(statistics))
    whitened = basis * triangle.diagonal().sign()
    match = (_normal_scores(fields) * WEIGHTS)[:, : statistics.shape[1]] @ whitened.T
    return torch.from_numpy(linear_sum_assignment(match, maximize=True)[1])


def related_noise(landscape: Landscape) -> Tensor:
    """[pool, POINTS] of starting noise. Neighbours share much of its trend, little of the rest."""
    rng, pool = landscape.rng, landscape.configs.shape[1]
    distances = squared_distances(landscape.configs * landscape.importance.mT, pool)[0].double()
    closeness = (-distances / (rng.scalar(0.1, 1.5) * distances.mean() + 1e-9)).exp()
    root = torch.linalg.cholesky(closeness + 0.01 * torch.eye(pool)).float()
    shared, own = root @ rng.normal((pool, POINTS))[0], rng.normal((pool, POINTS))[0]
    slow, fast = (
        share**0.5 * shared + (1 - share) ** 0.5 * own
        for share in (rng.scalar(0.3, 0.9), 0.4 * rng.scalar() ** 3)
    )
    return fast + split_trend(slow - fast)[0]


def draw_fields(landscape: Landscape) -> Tensor:
    """[pool, 5]. A learning-rate-like speed has a best value, and is slow below it, noisy above."""
    rng = landscape.rng
    speed, quality, start, jitter = landscape.fields(4).split(1, -1)
    speed = blend(landscape.trends(1), speed, 1 - rng.log_uniform(0.005, 0.6))
    excess = speed - rng.uniform(-0.6, 1.6)
    valley = standardise(torch.where(excess > 0, excess * rng.log_uniform(0.5, 4), -excess))
    shut = rng.flip(0.3) * (1 - landscape.gate())
    quality = quality + rng.log_uniform(0.15, 4) * (valley + 2 * shut)
    quality = standardise(quality) + rng.log_uniform(0.02, 0.5) * rng.normal(quality.shape[1:])
    start = blend(-speed, start, rng.uniform(0, 0.9))
    jitter = blend(speed, jitter, rng.uniform(0, 0.9))
    warm_up, schedule = (landscape.column() + 0.1 * rng.normal(speed.shape[1:]) for _ in range(2))
    return _normal_scores(torch.cat([quality, start, jitter, warm_up, schedule], -1)[0])


def _normal_scores(values: Tensor) -> Tensor:
    ranks = values.argsort(dim=0, stable=True).argsort(0)
    return torch.special.ndtri((ranks + 0.5) / len(values))
