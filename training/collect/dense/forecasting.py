"""Families that forecast a time series. They are judged on a later stretch of it."""

import numpy as np
from scipy.signal import lfilter
from torch import nn

from dabo.training.collect.dense import measures
from dabo.training.collect.dense.family import MOSTLY_ADAM, family
from dabo.training.collect.dense.knobs import DROPOUT, PERCEPTRON, TRANSFORMER, Knob
from dabo.training.collect.dense.models import (
    Apply,
    BatchedPerceptron,
    BatchedRecurrent,
    Dropout,
    Masked,
    linear,
    patch_transformer,
)
from dabo.training.collect.dense.task import LabelledData, Reports, Task
from dabo.training.collect.space import logarithmic

WINDOW, HORIZON, HELD_OUT = 32, 4, 256


def _series(task: Task, length: int) -> np.ndarray:
    """Seasons with drifting noise, or the chaotic Mackey-Glass equation."""
    rng = task.rng
    if rng.random() < 0.4:
        delay, values = int(rng.integers(17, 31)), list(rng.uniform(0.5, 1.3, 32))
        for _ in range(3 * length + 100):
            values.append(0.9 * values[-1] + 0.2 * values[-delay] / (1 + values[-delay] ** 10))
        series = np.array(values[-3 * length :: 3])
    else:
        angles = np.arange(length)[:, None] * 2 * np.pi / rng.uniform(4, 40, 3)
        drift = lfilter(
            [rng.uniform(0.02, 0.3)], [1, -rng.uniform(0.5, 0.97)], rng.normal(size=length)
        )
        series = np.sin(angles) @ rng.uniform(0.2, 1, 3) + drift
        series = task.pick(series, np.exp(series / 2), np.maximum(series, 0))
    return (series - series.mean()) / series.std() + rng.normal(
        0, task.pick(0.01, 0.1, 0.3), length
    )


def _examples(task: Task) -> LabelledData:
    """Windows, oldest value first, and what follows each. No target is on both sides."""
    span = WINDOW + HORIZON
    series = _series(task, HELD_OUT + 2 * span + task.pick(150, 600, 4000))
    rows = np.lib.stride_tricks.sliding_window_view(series, span)
    rows = np.concatenate([rows[-HELD_OUT:], rows[: -HELD_OUT - span]])
    return LabelledData(task, HELD_OUT, rows[:, :WINDOW], rows[:, WINDOW:])


@family(
    0.012,
    measures.NUMBERS,
    PERCEPTRON | DROPOUT | {"lookback": Knob(logarithmic(3, WINDOW), (16, WINDOW), 3.0)},
    count=14,
    batch=16,
    siblings=True,
)
def window_forecasting(task: Task) -> Reports:
    lookback = task.most("lookback")
    model = nn.Sequential(
        Apply(lambda windows: windows[..., -lookback:].flip(2)),
        Masked(task, "lookback"),
        BatchedPerceptron(task, lookback, HORIZON, residual=True),
    )
    return task.fit(model, _examples(task))


@family(
    6e-3,
    measures.NUMBERS,
    TRANSFORMER,
    count=5,
    batch=8,
    updates=300,
    optimisers=MOSTLY_ADAM,
    widths=(8, 24),
    reports=(15, 35),
)
def patch_forecasting(task: Task) -> Reports:
    return task.fit(patch_transformer(task, 4, WINDOW // 4, HORIZON), _examples(task))


@family(
    0.015,
    measures.NUMBERS,
    DROPOUT | {"width": Knob(logarithmic(3, 20), (8, 12), 2.0)},
    count=4,
    batch=8,
    updates=300,
    siblings=True,
    widths=(4, 20),
    held_out=True,
    reports=(20, 40),
)
def recurrent_forecasting(task: Task) -> Reports:
    model = nn.Sequential(
        Apply(lambda windows: windows.reshape(task.runs, -1, 4)),
        BatchedRecurrent(task, 4, context=WINDOW // 4),
        Apply(lambda states: states.unflatten(1, (-1, WINDOW // 4))[:, :, -1]),
        Dropout(task),
        linear(task, task.most("width"), HORIZON),
    )
    return task.fit(model, _examples(task))


FAMILIES = [window_forecasting, patch_forecasting, recurrent_forecasting]
