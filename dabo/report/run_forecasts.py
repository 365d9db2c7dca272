"""Where each run in a log is headed, and its chance to beat the best so far."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from dabo._dalce.forecasts import FEWEST_POINTS, direction
from dabo.errors import DaboError
from dabo.extrapolation import MOST_POINTS, extrapolate
from dabo.forecast import Forecast
from dabo.logs import Run, Runs
from dabo.logs.metrics import range_of

_RUNS_A_BATCH = 256
_BAND_POINTS = 12
_QUANTILES = (0.05, 0.5, 0.95)


@dataclass(frozen=True)
class RunForecast:
    run: Run
    to_step: float
    state: Literal["forecast", "reached", "diverged", "failed", "too few points"]
    low: float | None = None
    expected: float | None = None
    """The median forecast at `to_step`, or the value there if the run has reached it."""
    high: float | None = None
    """With `low`, the ends of the 90% interval."""
    chance: float | None = None
    """That it reports a value better than `RunForecasts.best` by `to_step`."""

    @property
    def last_step(self) -> float | None:
        return float(self.run.steps[-1]) if len(self.run.steps) else None

    @property
    def last_value(self) -> float | None:
        return None if _has_diverged(self.run) else float(self.run.values[-1])


class RunForecasts:
    def __init__(self, runs: Runs, to_step: float | None, model: Path | None = None) -> None:
        self.runs, self.notes, self._model = runs, list(runs.notes), model
        self.sign, self._as_planned = direction(runs.mode), to_step is None
        self.to_step = self._usual_target() if to_step is None else to_step
        seen = np.concatenate([run.values[run.steps <= self.to_step] for run in runs.runs])
        if not math.isfinite(self.to_step) or not len(seen):
            raise DaboError(f"--to-step {self.to_step:g} is not a step after the log's first")
        if np.isnan(seen).all():
            raise DaboError(f"{runs.source} has no finite {runs.metric!r} to forecast from")
        lowest, highest = float(np.nanmin(seen)), float(np.nanmax(seen))
        self.best = lowest if runs.mode == "min" else highest
        self._bounds = range_of(runs.metric, lowest, highest)
        if self._bounds and math.isfinite(self._bounds[1]):
            self.notes.append(f"{runs.metric} is taken to be at most {self._bounds[1]:g}.")

    def _usual_target(self) -> float:
        started = [run for run in self.runs.runs if len(run.steps)]
        alive = [run for run in started if not _has_diverged(run)]
        ends = [float(run.steps[-1]) for run in alive or started]
        if plans := [float(run.planned) for run in alive if run.planned]:
            target, why = max(plans + ends), "the planned length"
            if min(plans) < target:
                why = "or for a run's planned length where that is shorter"
        elif min(ends) < max(ends) or not alive:
            target, why = max(ends), "as far as the longest run has come"
        else:
            # Counted from 0, ten epochs end at 9 and twenty at 19.
            from_zero = any(run.steps[0] == 0 for run in self.runs.runs if len(run.steps))
            target, why = 2 * ends[0] + from_zero, "twice as far as the log goes"
        self.notes.append(
            f"Forecasts are for {self.runs.step} {target:.10g}, {why}: see --to-step."
        )
        return target

    def _target(self, run: Run) -> float:
        return min(run.planned or math.inf, self.to_step) if self._as_planned else self.to_step

    def __iter__(self) -> Iterator[RunForecast]:
        going = []
        for run in self.runs.runs:
            if settled := self._settled(run):
                yield settled
            else:
                going.append(run)
        kinds = ([run for run in going if run.may_drop == kind] for kind in (False, True))
        for batch in (
            own[at : at + _RUNS_A_BATCH]
            for own in kinds
            for at in range(0, len(own), _RUNS_A_BATCH)
        ):
            targets = [self._target(run) for run in batch]
            ends, bests = (self._extrapolate(batch, targets, best) for best in (False, True))
            for run, target, end, best in zip(batch, targets, ends, bests, strict=True):
                below = best.cdf(self.best)
                chance = below if self.sign > 0 else 1 - below
                low, median, high = map(end.quantile, _QUANTILES)
                yield RunForecast(run, target, "forecast", low, median, high, chance)

    def band(self, run: Run) -> tuple[np.ndarray, np.ndarray]:
        """Steps from the run's last to its target, and the 5%, 50% and 95% quantiles at each."""
        ahead = (self._target(run) - run.steps[-1]) * np.linspace(0, 1, _BAND_POINTS) ** 2
        forecasts = self._extrapolate([run] * len(ahead), run.steps[-1] + ahead)
        quantiles = [[forecast.quantile(q) for forecast in forecasts] for q in _QUANTILES]
        return run.steps[-1] + ahead, np.array(quantiles)

    def _settled(self, run: Run) -> RunForecast | None:
        """The run's row, if there is nothing to forecast or nothing to forecast from."""
        target = self._target(run)
        if not len(run.steps):
            return RunForecast(run, target, "failed")
        if not _has_diverged(run) and run.steps[-1] < target:
            enough = np.isfinite(run.values).sum() >= FEWEST_POINTS
            return None if enough else RunForecast(run, target, "too few points")
        values = run.values[run.steps <= target]
        if len(values) and math.isfinite(values[-1]):
            return RunForecast(run, target, "reached", expected=float(values[-1]))
        return RunForecast(run, target, "diverged" if _has_diverged(run) else "reached")

    def _extrapolate(self, runs: Sequence[Run], to_step: Any, best: bool = False) -> list[Forecast]:
        strides = [-1 - len(run.steps) // MOST_POINTS for run in runs]
        # Counted back from the last report, so that thinning keeps it.
        curves = [run.values[::stride][::-1] for run, stride in zip(runs, strides, strict=True)]
        steps = [run.steps[::stride][::-1] for run, stride in zip(runs, strides, strict=True)]
        options = {"mode": self.runs.mode, "bounds": self._bounds, "model": self._model}
        return extrapolate(
            curves, to_step, steps=steps, best=best, may_drop=runs[0].may_drop, **options
        )


def _has_diverged(run: Run) -> bool:
    return not len(run.values) or math.isnan(run.values[-1])
