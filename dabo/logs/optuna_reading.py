"""What an objective's reports say about the value that it returns, which is what counts.

The sampler and the pruner read a live study this way, and `read_runs` a stored one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from optuna.trial import FrozenTrial, TrialState

from dabo.logs.optuna_trials import reports_of

_FEWEST = 4
_SIGNIFICANCE, _LEAST_CORRELATION = 0.05, 0.5
_SUMMARIES: dict[str, Any] = {
    "last": np.asarray,
    "min": np.fmin.accumulate,
    "max": np.fmax.accumulate,
}
"""From a trial's reports to what it would return at each step, but for a straight line."""


@dataclass(frozen=True)
class Reading:
    summary: str = "last"
    slope: float = 1
    intercept: float = 0

    def __call__(self, reports: Sequence[float]) -> np.ndarray:
        """What the trial would have returned, had it ended at each report."""
        values = np.array(reports, float)
        read = self.intercept + self.slope * _SUMMARIES[self.summary](values)
        return np.where(np.isfinite(values), read, np.nan)


def evidence_of(trial: FrozenTrial) -> tuple[list[float], float] | None:
    """A completed trial's reports and returned value, of its first objective."""
    if trial.state != TrialState.COMPLETE or not (reports := reports_of(trial)):
        return None
    return [own[0] for own in reports.values()], trial.values[0]


def reading_of(completed: Sequence[tuple[Sequence[float], float]]) -> Reading | None:
    """From each completed trial's reports and returned value. None if reports tell nothing yet."""
    from scipy.stats import pearsonr  # slow to import, and no other log needs it

    # A new line means reading every trial again, so it is fitted only as their number grows.
    dropped_bits = max(0, len(completed).bit_length() - 3)
    completed = completed[: len(completed) >> dropped_bits << dropped_bits]
    if not completed:
        return None
    returned = np.array([value for _, value in completed])
    fits = {}
    for summary in _SUMMARIES:
        shown = np.array([Reading(summary)(reports)[-1] for reports, _ in completed])
        known = np.isfinite(shown) & np.isfinite(returned)
        x, y = shown[known], returned[known]
        if known.any() and np.allclose(x, y, 1e-5, 0):
            return Reading(summary)
        if len(x) >= _FEWEST and np.ptp(x) and np.ptp(y):
            correlation, doubt = pearsonr(x, y)
            if doubt <= _SIGNIFICANCE and abs(correlation) >= _LEAST_CORRELATION:
                fits[Reading(summary, *np.polyfit(x, y, 1).tolist())] = round(abs(correlation), 6)
    return max(fits, key=fits.__getitem__, default=None)
