"""Notices checkpoints that load, but lack state such as the optimiser's or the schedule's."""

import math
import re
from collections import deque
from typing import Any

import numpy as np

from dabo.forecast import Forecast

_LEARNING_RATE = re.compile(r"(^|[\W_])(lr|learning[\W_]?rate)($|[\W_\d])", re.IGNORECASE)
_REMEMBERED, _FEWEST_CONTROLS = 200, 8
_FORECAST_WEIGHT = 4
"""In judging a surprise, the forecast counts as so many reports with no resume before them."""
_HARMED_SHARE, _TAIL_POWER = 0.5, 0.25
"""With a poor checkpoint, this share of the tail probabilities has a density `p ** (power - 1)`."""
_PROOF = 200
"""A likelihood ratio. Whole checkpoints reach it in at most one search of so many."""


class HarmDetector:
    """Compares the first report after each resume with its forecast.

    The forecast's own errors are taken out by doing the same where a trial was only continued.
    """

    def __init__(self, sign: int) -> None:
        self._sign = sign
        self._expected: dict[int, tuple[Forecast | None, bool]] = {}
        self._tails = {resumed: deque[float](maxlen=_REMEMBERED) for resumed in (False, True)}
        """For each report, the chance that the forecast gave to one as bad."""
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
        self._tails[resumed].append(1 - below if self._sign > 0 else below)
        if resumed and self._log_ratio() >= math.log(_PROOF):
            return (
                "trials do worse than forecast after a resume: the checkpoint seems to lack the "
                "state of the optimiser or of the learning-rate schedule"
            )
        return None

    def _log_ratio(self) -> float:
        controls, tails = np.sort(self._tails[False]), np.array(self._tails[True])
        if len(controls) < _FEWEST_CONTROLS:
            return 0
        as_bad = np.searchsorted(controls, tails, side="right")
        chances = (as_bad + _FORECAST_WEIGHT * tails) / (len(controls) + _FORECAST_WEIGHT)
        densities = _TAIL_POWER * chances.clip(1e-3) ** (_TAIL_POWER - 1)
        return float(np.log(1 - _HARMED_SHARE + _HARMED_SHARE * densities).sum())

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
