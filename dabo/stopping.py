"""DA-LCE's stopping rule, shared by the Ray scheduler, the Optuna pruner and the benchmark."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dabo.errors import DaboError
from dabo.extrapolation import Numbers, direction, extrapolate
from dabo.forecast import Forecast

MIN_CHANCE = 0.25


@dataclass(frozen=True)
class Verdict:
    stop: bool
    reason: str
    chance: float | None = None
    """That the run beats the best so far by its end, where a forecast was needed."""
    forecast: Forecast | None = None
    """Of the best value that the run has yet to report."""


@dataclass(frozen=True)
class StoppingRule:
    """Stop a run once it is forecast not to beat the best value of the other runs."""

    mode: str
    grace_period: float | None = None
    min_chance: float = MIN_CHANCE
    model: str | Path | None = None

    def __post_init__(self) -> None:
        direction(self.mode)
        if not 0 <= self.min_chance <= 1:
            raise DaboError(f"min_chance must lie between 0 and 1, got {self.min_chance!r}")

    def judge(
        self, steps: Numbers, values: Numbers, to_beat: float | None, max_t: float
    ) -> Verdict:
        """`to_beat` is the best value that any other run has reported, or None if there is none."""
        sign, step = direction(self.mode), steps[-1]
        losses = sign * np.asarray(values, dtype=float)
        if not np.isfinite(losses[-1]):
            return Verdict(True, f"diverged at step {step:g}")
        if step >= max_t:
            return Verdict(False, "it has reached its end")
        if self.grace_period is not None and step < self.grace_period:
            return Verdict(False, "it is within the grace period")
        if to_beat is None or not np.isfinite(to_beat):
            return Verdict(False, "there is nothing to beat yet")
        if np.nanmin(losses) < sign * to_beat:
            return Verdict(False, "it holds the best value so far")
        forecast = extrapolate(
            values, max_t, mode=self.mode, steps=steps, best=True, model=self.model
        )
        below = forecast.cdf(to_beat)
        chance = below if self.mode == "min" else 1 - below
        odds = f"a {chance:.1%} chance to beat {to_beat:.4g} by step {max_t:g}"
        if chance < self.min_chance:
            return Verdict(True, f"stopped at step {step:g}, with {odds}", chance, forecast)
        return Verdict(False, f"it has {odds}", chance, forecast)
