"""A task whose curves are known to their ends, as tensors, and its difficulty labels."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from dabo._models.dapfn.difficulty import Difficulty
from dabo._models.dapfn.history import History
from dabo._models.scale import LIMIT, Scale
from dabo._space.encoding import Encoder
from dabo.training.data.corpus import RealTask

POINTS = 50
TIMES = torch.arange(1, POINTS + 1) / POINTS
MOST_COLUMNS = 64
LABELS = (
    *("task_range", "task_diversity", "task_slope_spread"),
    *("config_spread", "config_ruggedness"),
    *("curve_slope", "curve_volatility", "curve_saturation"),
)
TASK, CONFIG, CURVE = slice(0, 3), slice(3, 5), slice(5, 8)


def on_task_scale(curves: Tensor) -> Tensor:
    scaled = Scale.of(curves[None]).squash(curves[None])[0]
    return torch.where(curves.isnan(), torch.nan, scaled)


def encode_configs(task: RealTask) -> Tensor:
    columns = Encoder(task.configs).encode(task.configs)[:, :MOST_COLUMNS]
    return torch.from_numpy(columns) if columns.shape[1] else torch.zeros(len(columns), 1)


def whole_curves(task: RealTask) -> Tensor:
    """[runs, POINTS]: each run from its start to its own end, on the task's scale."""
    stretched = [
        np.interp(np.linspace(0, length - 1, POINTS), np.arange(length), curve[:length])
        for curve, length in zip(task.curves, task.lengths, strict=True)
    ]
    return on_task_scale(torch.from_numpy(np.stack(stretched))).float()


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


def label_columns(tasks: Iterable[tuple[Tensor, Tensor]]) -> dict[str, np.ndarray]:
    """A table's columns of labels, for each task's (configurations, curves)."""
    labels = [difficulty_labels(configs, hold_last_finite(curves)) for configs, curves in tasks]
    return dict(zip(LABELS, torch.cat(labels).numpy().T, strict=True))
