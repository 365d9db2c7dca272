"""Single curves that hold no surprise: long plateaus, and the smooth fall of a large run."""

import math

import torch
from torch import Tensor

from dabo.training.rng import BatchRng

_ONE = (1,)


def steady_curves(points: int, rng: BatchRng) -> Tensor:
    """[curves, points], as losses above zero, or as negated scores between zero and one."""
    done = torch.arange(1, points + 1) / points
    settles = rng.flip(0.5, _ONE)
    losses = torch.where(settles, _plateaus(done, rng), _power_laws(done, rng))
    least_noise = torch.where(settles, 1e-6, 1e-4).log()
    size = (least_noise + rng.uniform(shape=_ONE) * (math.log(8e-3) - least_noise)).exp()
    noise = rng.normal((points,))
    spikes = rng.flip(0.3, _ONE) * rng.flip(0.01, (points,)) * rng.log_uniform(2, 20, (points,))
    drift = noise.cumsum(1) / math.sqrt(points) * rng.uniform(0, 1.5, _ONE)
    losses = losses * (size * (noise + spikes + drift)).exp()
    errors = (losses * rng.log_uniform(0.01, 0.4, _ONE)).clamp(max=0.98)
    return torch.where(settles & rng.flip(0.35, _ONE), errors - 1, losses)


def _plateaus(done: Tensor, rng: BatchRng) -> Tensor:
    """They settle early, and then stay, or creep up as they overfit."""
    age = (done / rng.log_uniform(0.003, 0.12, _ONE)) ** rng.uniform(0.55, 1.3, _ONE)
    creep = rng.flip(0.6, _ONE) * rng.log_uniform(1e-4, 0.08, _ONE)
    creep = creep * torch.where(rng.flip(0.7, _ONE), 1, -0.3)
    fall = rng.log_uniform(0.02, 4, _ONE) * (-age).exp()
    return 1 + fall + creep * done ** rng.uniform(0.3, 1.6, _ONE)


def _power_laws(done: Tensor, rng: BatchRng) -> Tensor:
    """A quick law and a slow one above a floor. Some gain a little more as their rate decays."""
    age = done / done[0] + rng.flip(0.5, _ONE) * rng.uniform(-0.5, 2, _ONE)
    size = rng.log_uniform(0.15, 2.5, _ONE)
    quick = rng.uniform(0, 0.8, _ONE)
    laws = quick * age ** -rng.uniform(0.9, 2, _ONE) + (1 - quick) * age ** -rng.uniform(
        0.2, 0.9, _ONE
    )
    cosine = (1 - (math.pi * done).cos()) / 2
    cool_down = (1 - (1 - done) / rng.uniform(0.1, 0.4, _ONE)).relu()
    decayed = torch.where(rng.flip(0.6, _ONE), cosine, cool_down)
    return 1 + size * laws - rng.flip(0.5, _ONE) * rng.log_uniform(0.005, 0.07, _ONE) * decayed
