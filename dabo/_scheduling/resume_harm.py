"""Notices checkpoints that load, but lack state such as the optimiser's or the schedule's."""

import math
import re
from collections import deque
from statistics import fmean
from typing import Any

from scipy.stats import fisher_exact

from dabo.forecast import Forecast

_LEARNING_RATE = re.compile(r"(^|[\W_])(lr|learning[\W_]?rate)($|[\W_\d])", re.IGNORECASE)
_REMEMBERED = 200
_SURPRISE = 0.1
"""A report is a bad surprise if the forecast gave one as bad less than this chance."""
_LEAST_EXCESS, _SIGNIFICANCE = 0.3, 1e-3
"""Harm is this much higher a share of surprises after resumes, by Fisher's exact test."""


class HarmDetector:
    """Compares the first report after each resume with its forecast.

    The forecast's own errors are taken out by doing the same where a trial was only continued.
    """

    def __init__(self, sign: int) -> None:
        self._sign = sign
        self._expected: dict[int, tuple[Forecast | None, bool]] = {}
        self._surprises = {resumed: deque[bool](maxlen=_REMEMBERED) for resumed in (False, True)}
        self._rates: dict[tuple[int, str], tuple[float, float]] = {}
        """The first and the latest value of each learning rate that a trial reports."""
        self._rewinds = 0
        self._cycles = False
        """Whether a rate has gone back to its start with no resume, as a cyclic one does."""

    def expect(self, trial: int, forecast: Forecast | None, *, resumed: bool) -> None:
        self._expected[trial] = forecast, resumed

    def observe(self, trial: int, value: float, scalars: dict[str, Any]) -> str | None:
        """Take in a trial's next report. Returns the evidence of harm, once there is enough."""
        forecast, resumed = self._expected.pop(trial, (None, False))
        if key := self._rewound_rate(trial, scalars, resumed):
            return (
                f"after a resume, {key!r} went back to its first value: the checkpoint seems to "
                "lack the state of the learning-rate schedule"
            )
        if forecast is None or not math.isfinite(value):
            return None
        below = forecast.cdf(value)
        self._surprises[resumed].append((1 - below if self._sign > 0 else below) < _SURPRISE)
        if resumed and self._resumes_surprise():
            return (
                "trials do worse than forecast after a resume: the checkpoint seems to lack the "
                "state of the optimiser or of the learning-rate schedule"
            )
        return None

    def _resumes_surprise(self) -> bool:
        continued, resumed = self._surprises[False], self._surprises[True]
        if not continued or fmean(resumed) - fmean(continued) < _LEAST_EXCESS:
            return False
        counts = [[sum(each), len(each) - sum(each)] for each in (resumed, continued)]
        return bool(fisher_exact(counts, "greater").pvalue < _SIGNIFICANCE)

    def _rewound_rate(self, trial: int, scalars: dict[str, Any], resumed: bool) -> str | None:
        for key, rate in scalars.items():
            if isinstance(rate, float) and _LEARNING_RATE.search(key):
                first, latest = self._rates.get((trial, key), (rate, rate))
                self._rates[trial, key] = first, rate
                if rate == first != latest:
                    self._cycles |= not resumed
                    self._rewinds += 1
                    if not self._cycles and self._rewinds > 1:
                        return key
        return None
