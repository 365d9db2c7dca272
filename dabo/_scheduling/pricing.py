"""What a step of each assessed trial costs, in seconds and beside a typical step."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dabo._acquisition.assessment import Assessment
from dabo._history.state import State
from dabo._history.trial import Trial
from dabo.policy import Floats

_RIDGE = 0.1
_CLEAR_RATIO, _JITTER_SECONDS = 2, 0.01
"""Times clearly differ by this factor, once so many seconds are added to every report."""


class Pricing:
    """Arrays have a row for each of `assessment.trials`, and are None while nothing is timed."""

    def __init__(self, state: State, assessment: Assessment, started: Sequence[Trial]) -> None:
        self._state, self._started, self._configs = state, started, assessment.seen.encoded
        self._overhead = state.settings.report_seconds / assessment.timeline.stride
        self._jitter = _JITTER_SECONDS / assessment.timeline.stride

    @cached_property
    def seconds(self) -> Floats | None:
        """Of training, for one step."""
        return _for_all_rows([trial.step_seconds for trial in self._started], self._configs)

    @cached_property
    def compute(self) -> Floats | None:
        """Those seconds, times a trial's GPUs where it has any."""
        return _for_all_rows([trial.step_compute for trial in self._started], self._configs)

    @property
    def clock_seconds(self) -> Floats | None:
        """With the wait after a report."""
        return None if self.seconds is None else self.seconds + self._overhead

    @cached_property
    def prices(self) -> Floats | float:
        """Each step's compute over a typical one's. It is 1 where steps are what counts."""
        settings = self._state.settings
        is_short = settings.seconds_left is not None or settings.budget_seconds is not None
        counts_time = is_short or (settings.budget is None and self._clearly_differ())
        if not counts_time or self.compute is None:
            return 1
        costs = self.compute + self._overhead
        return costs / np.median(costs)

    def _clearly_differ(self) -> bool:
        """Judged by each trial's quickest step, which neither set-up nor a busy spell slows."""
        quickest = self._state.quickest_steps
        quickest = quickest[np.isfinite(quickest)] + self._overhead + self._jitter
        return bool(len(quickest) and quickest.max() >= _CLEAR_RATIO * quickest.min())


def _for_all_rows(measured: list[float | None], configs: NDArray[np.float32]) -> Floats | None:
    """`measured` is of the first rows. A ridge regression of its logarithm gives the others."""
    timed = [row for row, cost in enumerate(measured) if cost]
    if not timed:
        return None
    known = np.log([cost for cost in measured if cost])
    centred = configs - configs[timed].mean(0)
    inputs = centred[timed].astype(np.float64)
    penalty = _RIDGE * np.eye(inputs.shape[1])
    slopes = np.linalg.solve(inputs.T @ inputs + penalty, inputs.T @ (known - known.mean()))
    logs = (known.mean() + centred @ slopes).clip(known.min(), known.max())
    logs[timed] = known
    return np.exp(logs)
