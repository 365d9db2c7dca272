"""How many seconds a step takes: measured where a trial has run, regressed where it has not."""

import numpy as np
from numpy.typing import NDArray

from dabo.trials import Trial

RIDGE = 0.1


def step_seconds(trials: list[Trial], configs: NDArray[np.float32]) -> NDArray[np.float64] | None:
    """One figure for each row of `configs`, whose first rows are `trials`. None with no timings."""
    timed = [row for row, trial in enumerate(trials) if trial.seconds > 0]
    if not timed:
        return None
    measured = np.log([trials[row].seconds / trials[row].timed_steps for row in timed])
    centred = configs - configs[timed].mean(0)
    known = centred[timed].astype(np.float64)
    penalty = RIDGE * np.eye(known.shape[1])
    slopes = np.linalg.solve(known.T @ known + penalty, known.T @ (measured - measured.mean()))
    logs = (measured.mean() + centred @ slopes).clip(measured.min(), measured.max())
    logs[timed] = measured
    return np.exp(logs)
