"""Variations that keep a forecaster from learning a prior's tasks by heart."""

import math

import torch
from torch import Tensor

from dabo.training.tasks import Tasks

MOST_IRRELEVANT = 6


def draw_time_power(generator: torch.Generator) -> float:
    warp, chance = torch.rand(2, generator=generator).tolist()
    return math.exp(0.8 * warp - 0.3) if chance < 0.5 else 1.0


def augment(
    configs: list[Tensor], curves: Tensor, generator: torch.Generator, vary: bool = True
) -> Tasks:
    """Warp values and add irrelevant columns. `curves` are on their tasks' scales, and leave it."""
    count, pool, _ = curves.shape
    stretch = torch.exp(0.15 * vary * torch.randn(count, 1, 1, generator=generator))
    added = torch.randint(-2 * MOST_IRRELEVANT, MOST_IRRELEVANT + 1, (count,), generator=generator)
    extras = added.clamp(min=0) * vary
    widest = int((torch.tensor([columns.shape[1] for columns in configs]) + extras).max())
    padded = torch.zeros(count, pool, widest)
    for task, (columns, extra) in enumerate(zip(configs, extras.tolist(), strict=True)):
        width = columns.shape[1]
        padded[task, :, :width] = columns
        padded[task, :, width : width + extra] = torch.rand(pool, extra, generator=generator) - 0.5
    return Tasks(padded, torch.sinh(curves * stretch))
