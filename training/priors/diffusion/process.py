"""Noising, the training loss and the DDIM sampler.

A noisy curve is `cos(angle) * clean + sin(angle) * noise`. The network predicts its velocity,
`cos(angle) * noise - sin(angle) * clean`: the same information as the noise, but still usable at
pure noise, where a sampler with few steps begins.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from dabo.training.devices import autocast
from dabo.training.priors.diffusion.unet import UNet

Schedule = Callable[[Tensor], Tensor]


def cosine(time: Tensor) -> Tensor:
    return math.pi / 2 * time


def linear(time: Tensor) -> Tensor:
    """DDPM's variances, rising from 0.0001 to 0.02 over 1,000 steps, in continuous time."""
    return torch.exp(-(0.1 * time + 9.95 * time**2) / 2).acos()


class Examples(NamedTuple):
    shapes: Tensor
    conditions: Tensor


@dataclass(frozen=True)
class Denoising:
    """The training objective, validated on examples that are kept aside."""

    schedule: Schedule
    training: Examples
    validation: Examples
    batch_size: int

    def draw(self, generator: torch.Generator) -> list[Tensor]:
        return _noised(self.training, self.batch_size, generator)

    def validate(self, network: UNet) -> dict[str, float]:
        batch = _noised(self.validation, 1024, torch.Generator().manual_seed(0))
        return {"loss": self.loss(network, batch).item()}

    def loss(self, network: UNet, batch: list[Tensor]) -> Tensor:
        clean, conditions, time, noise = (part.to(network.position.device) for part in batch)
        angle = self.schedule(time)[:, None]
        noisy = angle.cos() * clean + angle.sin() * noise
        velocity = angle.cos() * noise - angle.sin() * clean
        tokens = network.tokenise(conditions.float())
        return (network(noisy, time, tokens) - velocity).square().mean()


def _noised(examples: Examples, count: int, generator: torch.Generator) -> list[Tensor]:
    rows = torch.randint(len(examples.shapes), (count,), generator=generator)
    noise = torch.randn(count, examples.shapes.shape[1], generator=generator)
    return [*(part[rows] for part in examples), torch.rand(count, generator=generator), noise]


@torch.no_grad()
def sample(
    network: UNet, schedule: Schedule, noise: Tensor, conditions: Tensor, steps: int
) -> Tensor:
    """Turn starting noise into curves with deterministic DDIM steps."""
    device = network.position.device
    noise, conditions = noise.to(device), conditions.to(device)
    times = torch.linspace(1, 0, steps + 1, device=device)
    noisy, earlier = noise, None
    with autocast(device):
        tokens = network.tokenise(conditions)
        for step, (angle, following) in enumerate(pairwise(schedule(times))):
            velocity = network(noisy, times[step].expand(len(noise)), tokens)
            clean = angle.cos() * noisy - angle.sin() * velocity
            # Plain DDIM loses variance in few steps; the estimate's own trend makes up for it.
            target = clean if earlier is None else clean + (clean - earlier) / 2
            kept = following.sin() / angle.sin()
            noisy, earlier = kept * noisy + (following.cos() - kept * angle.cos()) * target, clean
    return noisy.cpu()
