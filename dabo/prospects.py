"""Where each run in a log is headed, and its chance to beat the best so far."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from dabo.errors import DaboError
from dabo.extrapolation import MOST_POINTS, direction, extrapolate
from dabo.logs import Run, Runs
from dabo.logs.names import range_of

_RUNS_A_BATCH = 256
_BAND_POINTS = 12


@dataclass(frozen=True)
class Prospect:
    run: Run
    state: Literal["forecast", "reached", "diverged"]
    expected: float | None = None
    """The median forecast at the target step, or the value there if the run has reached it."""
    low: float | None = None
    high: float | None = None
    """The ends of the 90% interval."""
    chance: float | None = None
    """That it reports a value better than `Prospects.best` by the target step."""

    @property
    def last_step(self) -> float | None:
        return float(self.run.steps[-1]) if len(self.run.steps) else None

    @property
    def last_value(self) -> float | None:
        return None if _has_diverged(self.run) else float(self.run.values[-1])


class Prospects:
    def __init__(self, runs: Runs, to_step: float | None, model: Path | None = None) -> None:
        self.runs, self.notes, self._model = runs, list(runs.notes), model
        self.sign = direction(runs.mode)
        self.to_step = self._usual_target() if to_step is None else to_step
        seen = np.concatenate([run.values[run.steps <= self.to_step] for run in runs.runs])
        if not math.isfinite(self.to_step) or not len(seen):
            raise DaboError(f"--to-step {self.to_step:g} is not a step after the log's first")
        if np.isnan(seen).all():
            raise DaboError(f"{runs.source} has no finite {runs.metric!r} to forecast from")
        lowest, highest = float(np.nanmin(seen)), float(np.nanmax(seen))
        self.best = lowest if runs.mode == "min" else highest
        self._bounds = range_of(runs.metric, lowest, highest)

    def _usual_target(self) -> float:
        ends = [float(run.steps[-1]) for run in self.runs.runs if not _has_diverged(run)] or [1.0]
        if min(ends) < max(ends):
            target, why = max(ends), "as far as the longest run has come"
        else:
            # Counted from 0, ten epochs end at 9 and twenty at 19.
            from_zero = any(run.steps[0] == 0 for run in self.runs.runs if len(run.steps))
            target, why = 2 * ends[0] + from_zero, "twice as far as the log goes"
        self.notes.append(f"Forecasts are for {self.runs.step} {target:g}, {why}: see --to-step.")
        return target

    def __iter__(self) -> Iterator[Prospect]:
        for start in range(0, len(self.runs.runs), _RUNS_A_BATCH):
            batch = self.runs.runs[start : start + _RUNS_A_BATCH]
            going = [
                run for run in batch if not _has_diverged(run) and run.steps[-1] < self.to_step
            ]
            ends = self._extrapolate(going, self.to_step)
            bests = self._extrapolate(going, self.to_step, best=True)
            for run, end, best in zip(going, ends, bests, strict=True):
                below = best.cdf(self.best)
                interval = end.quantile(0.05), end.quantile(0.95)
                chance = below if self.sign > 0 else 1 - below
                yield Prospect(run, "forecast", end.median, *interval, chance)
            yield from (self._settled(run) for run in batch if run not in going)

    def band(self, run: Run) -> tuple[np.ndarray, np.ndarray]:
        """Steps from the run's last to the target, and the 5%, 50% and 95% quantiles at each."""
        steps = (
            run.steps[-1] + (self.to_step - run.steps[-1]) * np.linspace(0, 1, _BAND_POINTS) ** 2
        )
        forecasts = self._extrapolate([run] * len(steps), steps)
        return steps, np.array([[one.quantile(q) for one in forecasts] for q in (0.05, 0.5, 0.95)])

    def _settled(self, run: Run) -> Prospect:
        values = run.values[run.steps <= self.to_step]
        if len(values) and math.isfinite(values[-1]):
            return Prospect(run, "reached", float(values[-1]))
        return Prospect(run, "diverged" if _has_diverged(run) else "reached")

    def _extrapolate(self, runs: Sequence[Run], to_step: Any, best: bool = False) -> list[Any]:
        if not runs:
            return []
        # Counted back from the last report, so that thinning keeps it.
        kept = [np.arange(len(r.steps))[:: -1 - len(r.steps) // MOST_POINTS][::-1] for r in runs]
        return extrapolate(
            [run.values[own] for run, own in zip(runs, kept, strict=True)],
            to_step,
            mode=self.runs.mode,
            steps=[run.steps[own] for run, own in zip(runs, kept, strict=True)],
            best=best,
            bounds=self._bounds,
            model=self._model,
        )


def _has_diverged(run: Run) -> bool:
    return not len(run.values) or math.isnan(run.values[-1])
