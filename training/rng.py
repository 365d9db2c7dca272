"""Seeded random numbers. Nothing that a network learns from uses torch's global generator."""

import math

import numpy as np
import torch
from torch import Tensor


def seeded(*key: int) -> torch.Generator:
    return torch.Generator().manual_seed(int(np.random.SeedSequence(key).generate_state(1)[0]))


class BatchRng:
    """Draws from one generator, with one row for each task of a batch."""

    def __init__(self, tasks: int, generator: torch.Generator) -> None:
        self.tasks = tasks
        self.generator = generator

    def uniform(self, low: float = 0, high: float = 1, shape: tuple[int, ...] = (1, 1)) -> Tensor:
        return low + (high - low) * torch.rand(self.tasks, *shape, generator=self.generator)

    def log_uniform(self, low: float, high: float, shape: tuple[int, ...] = (1, 1)) -> Tensor:
        return self.uniform(math.log(low), math.log(high), shape).exp()

    def normal(self, shape: tuple[int, ...] = (1, 1)) -> Tensor:
        return torch.randn(self.tasks, *shape, generator=self.generator)

    def flip(self, chance: float, shape: tuple[int, ...] = (1, 1)) -> Tensor:
        return self.uniform(shape=shape) < chance

    def scalar(self, low: float = 0, high: float = 1) -> float:
        """One number for the whole batch."""
        return low + (high - low) * torch.rand((), generator=self.generator).item()

    def count(self, low: int, high: int) -> int:
        """A log-uniform whole number from `low` to `high`, for the whole batch."""
        return min(high, int(math.exp(self.scalar(math.log(low), math.log(high + 1)))))
