"""Difficulty labels of a task whose curves are known to their ends."""

import torch
from torch import Tensor

from dabo.difficulty import Difficulty
from dabo.history import History
from dabo.scale import LIMIT

LABELS = (
    *("task_range", "task_diversity", "task_slope_spread"),
    *("config_spread", "config_ruggedness"),
    *("curve_slope", "curve_volatility", "curve_saturation"),
)
TASK, CONFIG, CURVE = slice(0, 3), slice(3, 5), slice(5, 8)


def hold_last_finite(curves: Tensor) -> Tensor:
    """A diverged curve stays at its last value; one that never had any, at the scale's worst."""
    last = (curves.isfinite().sum(1, keepdim=True) - 1).clamp(min=0)
    return torch.where(curves.isfinite(), curves, curves.gather(1, last)).nan_to_num(LIMIT)


def difficulty_labels(configs: Tensor, curves: Tensor) -> Tensor:
    """[runs, LABELS], standardised, for finite curves that are on their task's scale."""
    runs, points = curves.shape
    times = torch.arange(1, points + 1) / points
    lengths = torch.full((1, runs), points)
    found = Difficulty.of(History.observe(configs[None], curves[None].sinh(), lengths, times))
    return torch.cat([found.task[0].expand(runs, -1), found.config[0], found.curve[0]], 1)
