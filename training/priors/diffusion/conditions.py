"""The task diffusion model's conditions for each curve, read from a cut of a real task."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from dabo.training.data.labels import (
    CONFIG,
    CURVE,
    POINTS,
    TASK,
    TIMES,
    difficulty_labels,
    hold_last_finite,
)
from dabo.training.priors.diffusion.shapes import SIZES, split_trend, to_shapes
from dabo.training.priors.real import Cut

MOST_RUNS = 192
GUIDES = 2
GROUPS = (6, 3, 14)
"""The numbers in the task's, the configuration's and the curve's conditions."""
SIZE_COLUMNS, DIFFICULTY_COLUMNS = slice(0, SIZES), slice(8, 11)
LEVEL, AMPLITUDE, JITTER, FIRST, END, BEST = range(6)
"""Columns of the curve's conditions. The last three are measured from the level, in amplitudes."""
EARLY, HALFWAY, LATE = range(11, 14)
"""Likewise: when a run makes its gains, which is what its own warm-up and schedule decide."""
_STAGES = (slice(4, 9), slice(20, 28), slice(35, 42))
_CENTRE = torch.tensor([3.5, -1.5, -2.5] + [0.0] * (GROUPS[2] - SIZES))
_WIDTH = torch.tensor([1.5, 1.5, 1.3] + [1.0] * (GROUPS[2] - SIZES))


@dataclass(frozen=True)
class Template:
    shapes: Tensor
    """[runs, POINTS]: what the model learns to draw."""
    guides: Tensor
    """[GUIDES, POINTS]: the task's mean shape, and when it is noisy. They carry its schedule."""
    task: Tensor
    config: Tensor
    curve: Tensor
    finite_points: Tensor
    """[runs]: how many points come before a divergence."""


def draw_template(cut: Cut, generator: torch.Generator) -> Template:
    cut = _narrow(cut, generator)
    recorded = cut.on_scale(TIMES, generator)
    curves = hold_last_finite(recorded)
    shapes, sizes = to_shapes(curves)
    labels = difficulty_labels(cut.configs, curves)

    movement = sizes[:, AMPLITUDE].exp() + sizes[:, JITTER].exp()
    offsets = (curves - sizes[:, LEVEL, None]) / movement[:, None]
    best, best_at = offsets.min(1)
    bends = curves.diff(n=2).abs().mean(1) / sizes[:, JITTER].exp()
    marks = [offsets[:, 0], offsets[:, -5:].mean(1), best, 3 * best_at / POINTS - 2, bends - 1]
    stages = [offsets[:, stage].mean(1) for stage in _STAGES]
    curve = torch.cat([sizes, torch.stack(marks, 1), labels[:, CURVE], torch.stack(stages, 1)], 1)

    weights = movement.clamp(max=0.5) / movement.clamp(max=0.5).sum()  # flat curves have no shape
    guides = torch.stack([weights @ shapes, weights @ split_trend(shapes)[1].abs()])
    steps = math.log(min(cut.curves.shape[1], POINTS) / POINTS)
    style = torch.tensor([steps, sizes[:, LEVEL].mean() - 3.5, sizes[:, JITTER].mean() + 2.5])
    task = torch.cat([labels[0, TASK], style])
    config = config_conditions(labels, value_at(curve, BEST))
    return Template(shapes, guides, task, config, curve, recorded.isfinite().sum(1))


def value_at(curve: Tensor, column: int) -> Tensor:
    return curve[:, LEVEL] + curve[:, column] * (curve[:, AMPLITUDE].exp() + curve[:, JITTER].exp())


def config_conditions(labels: Tensor, best: Tensor) -> Tensor:
    """Raw hyperparameters do not line up across tasks. Their rank and neighbourhood do."""
    rank = best.argsort(stable=True).argsort() / len(best)
    return torch.cat([3 * rank[:, None] - 1.5, labels[:, CONFIG]], 1)


def join(task: Tensor, config: Tensor, curve: Tensor) -> Tensor:
    """[runs, sum(GROUPS)], each column of about unit size."""
    return torch.cat([task.expand(len(curve), -1), config, (curve - _CENTRE) / _WIDTH], 1)


def _narrow(cut: Cut, generator: torch.Generator) -> Cut:
    """Half the time, prefer good runs or bad ones, as a tighter or wider space would."""
    runs = len(cut.curves)
    bias, share, chance = torch.rand(3, generator=generator).tolist()
    keep = min(runs, MOST_RUNS)
    preference = torch.randn(runs, generator=generator)
    if chance < 0.5:
        rank = cut.curves.nan_to_num(torch.inf).amin(1).argsort().argsort() / runs
        preference += (10 * bias - 6) * rank
        keep = max(round(keep * (0.3 + 0.5 * share)), min(runs, 24))
    return cut.select(preference.topk(keep).indices)
