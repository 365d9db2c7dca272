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
    guides: Tensor
    conditions: Tensor


@dataclass(frozen=True)
class Denoising:
    """The training objective, validated on examples from the sources that are kept aside."""

    schedule: Schedule
    training: Examples
    validation: Examples
    batch_size: int

    def loss(self, network: UNet, generator: torch.Generator) -> Tensor:
        return self._error(network, self.training, self.batch_size, generator)

    def validate(self, network: UNet) -> dict[str, float]:
        generator = torch.Generator().manual_seed(0)
        return {"loss": self._error(network, self.validation, 1024, generator).item()}

    def _error(
        self, network: UNet, examples: Examples, count: int, generator: torch.Generator
    ) -> Tensor:
        rows = torch.randint(len(examples.shapes), (count,), generator=generator)
        device = network.position.device
        clean, guides, conditions = (part[rows].to(device) for part in examples)
        time = torch.rand(count, generator=generator).to(device)
        noise = torch.randn(clean.shape, generator=generator).to(device)
        angle = self.schedule(time)[:, None]
        noisy = angle.cos() * clean + angle.sin() * noise
        velocity = angle.cos() * noise - angle.sin() * clean
        signals = torch.cat([noisy[:, None], guides], 1)
        return (network(signals, time, network.tokenise(conditions)) - velocity).square().mean()


@torch.no_grad()
def sample(
    network: UNet, schedule: Schedule, noise: Tensor, guides: Tensor, conditions: Tensor, steps: int
) -> Tensor:
    """Turn starting noise into curves with deterministic DDIM steps."""
    device = network.position.device
    noise, guides, conditions = (part.to(device) for part in (noise, guides, conditions))
    times = torch.linspace(1, 0, steps + 1, device=device)
    noisy, earlier = noise, None
    with autocast(device):
        tokens = network.tokenise(conditions)
        for step, (angle, following) in enumerate(pairwise(schedule(times))):
            signals = torch.cat([noisy[:, None], guides], 1)
            velocity = network(signals, times[step].expand(len(noise)), tokens)
            clean = angle.cos() * noisy - angle.sin() * velocity
            # Plain DDIM loses variance in few steps; the estimate's own trend makes up for it.
            target = clean if earlier is None else clean + (clean - earlier) / 2
            kept = following.sin() / angle.sin()
            noisy, earlier = kept * noisy + (following.cos() - kept * angle.cos()) * target, clean
    return noisy.cpu()
