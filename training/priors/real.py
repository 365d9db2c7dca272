"""The corpus's real tasks as a prior."""

from collections.abc import Mapping, Sequence

import numpy as np

from dabo._history.warping import Warping
from dabo._space.encoding import Encoder
from dabo.training.data.corpus import RealTask, task_weights
from dabo.training.data.labels import MOST_COLUMNS
from dabo.training.priors.tables import TablePrior, TaskRuns


class RealPrior(TablePrior):
    def __init__(
        self,
        tasks: Sequence[RealTask],
        emphasis: Mapping[str, float] | None = None,
        plain: bool = False,
    ) -> None:
        self.tasks, encoders = tasks, [Encoder(task.configs) for task in tasks]
        self.keys = [tuple(encoder.keys[:MOST_COLUMNS]) or ("",) for encoder in encoders]
        """For each task, the key behind each of its columns."""
        spaces = [(task.source, keys) for task, keys in zip(tasks, self.keys, strict=True)]
        tables = list(map(_runs_of, tasks, encoders))
        super().__init__(tables, task_weights(tasks, emphasis or {}), spaces, plain)


def _runs_of(task: RealTask, encoder: Encoder) -> TaskRuns:
    configs = encoder.encode(task.configs)[:, :MOST_COLUMNS]
    configs = configs if configs.shape[1] else np.zeros((len(configs), 1), np.float32)
    last = np.minimum(np.arange(task.curves.shape[1]), task.lengths[:, None] - 1)
    curves = np.take_along_axis(task.curves, last, 1)
    extremes = np.nanmin(curves).item(), np.nanmax(curves).item()
    ratios = Warping.fit(1, extremes, np.fmin.reduce(curves, 1)).losses(curves).astype(np.float32)
    planned = _planned_lengths(configs, task.lengths, np.isfinite(curves[:, -1]))
    lengths = task.lengths if planned is None else planned
    return TaskRuns(configs, curves, ratios, lengths, planned is not None)


def _planned_lengths(
    configs: np.ndarray, lengths: np.ndarray, finite: np.ndarray
) -> np.ndarray | None:
    """If one column sets the lengths of the runs that stayed finite, every run's by that column."""
    if len(np.unique(lengths[finite])) < 2:
        return None
    for column in configs.T:
        order = np.lexsort((-lengths[finite], column[finite]))
        if (np.diff(lengths[finite][order]) >= 0).all():
            return np.interp(column, column[finite][order], lengths[finite][order]).astype(int)
    return None
