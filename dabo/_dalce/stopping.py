"""DA-LCE's stopping rule, shared by the Ray scheduler and the Optuna pruner."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dabo._dalce.forecasts import FEWEST_POINTS, CurveForecaster, Numbers, direction

MIN_CHANCE = 0.04
"""The threshold rises to this over a run. It is low, since a winner must pass every look."""
LOOK_GROWTH = 1.2
"""A run is judged again once it has this many times as many reports. Each look may err."""
WAIT_RATIO = 2
"""A run with no finite value waits this many times as long as any other did for its first."""

Reports = tuple[Numbers, Numbers]
"""A run's rising steps, and its value at each."""


@dataclass(frozen=True)
class _BestSoFar:
    steps: np.ndarray
    losses: np.ndarray
    """The lowest finite loss up to each step, and infinity before the first."""

    @classmethod
    def of(cls, reports: Reports, sign: int) -> "_BestSoFar":
        losses = sign * np.asarray(reports[1], dtype=float)
        finite = np.where(np.isfinite(losses), losses, np.inf)
        return cls(np.asarray(reports[0], dtype=float), np.minimum.accumulate(finite))

    def at(self, step: float) -> float:
        """At its first report from `step` on, or infinity if it never came that far."""
        index = np.searchsorted(self.steps, step)
        return float(self.losses[index]) if index < len(self.steps) else math.inf


@dataclass(frozen=True)
class StoppingRule:
    """Stop a run once its chance to beat the other runs' best value is under a threshold."""

    mode: str
    grace_period: float | None = None
    min_chance: float = MIN_CHANCE
    model: str | Path | None = None

    def judge(self, reports: Reports, others: Sequence[Reports], max_t: float) -> str | None:
        """The reason to stop the run, or None if it goes on."""
        (steps, values), sign = reports, direction(self.mode)
        if has_diverged(values):
            return f"diverged at step {steps[-1]:g}"
        step, run = steps[-1], _BestSoFar.of(reports, sign)
        rivals = [_BestSoFar.of(other, sign) for other in others if np.isfinite(other[1]).any()]
        if not rivals or len(steps) < FEWEST_POINTS or not (self.grace_period or 0) <= step < max_t:
            return None
        if math.isinf(run.losses[-1]):
            waited = max(rival.steps[np.isfinite(rival.losses)][0] for rival in rivals)
            return f"no finite value by step {step:g}" if step > WAIT_RATIO * waited else None
        best = min(rival.losses[-1] for rival in rivals)
        if run.losses[-1] < best or np.isfinite(values).sum() < FEWEST_POINTS:
            return None
        # The threshold is fitted to the network's own chances, so they are not widened.
        forecaster = CurveForecaster(sign, self.model, best=True, gain_tail=1)
        [to_come] = forecaster.forecasts([(run.steps, np.asarray(values, dtype=float), max_t)])
        chance = to_come.cdf(best) if sign > 0 else 1 - to_come.cdf(-best)
        threshold = self.min_chance * step / max_t * _evidence(run, rivals, best, max_t)
        if chance >= min(threshold, 0.5):
            return None
        odds = f"a {chance:.2%} chance to beat {sign * best:.4g} by step {max_t:g}"
        return f"stopped at step {step:g}, with {odds}"


def has_diverged(values: Numbers) -> bool:
    """NaN or infinity before the first finite value means only that there is nothing yet."""
    return not math.isfinite(values[-1]) and bool(np.isfinite(values).any())


def is_due(reports: int, judged_at: int) -> bool:
    return not judged_at < reports < LOOK_GROWTH * judged_at


def _evidence(run: _BestSoFar, rivals: list[_BestSoFar], best: float, max_t: float) -> float:
    """What the study shows against a run, as a factor on the threshold: 1 where it shows nothing.

    It rises with the share of runs that were ahead at this step. It falls with the share of
    finished runs whose gain from this step on would carry this one past the best.
    """
    loss, then = run.losses[-1], np.array([rival.at(run.steps[-1]) for rival in rivals])
    ends = np.array([rival.at(max_t) for rival in rivals])
    finished = np.isfinite(then) & np.isfinite(ends)
    starts, ends = then[finished], ends[finished]
    carried = loss * ends / starts if best > 0 else loss + ends - starts
    ahead = ((then < loss).sum() + 0.5) / (len(rivals) + 1)
    enough = ((carried <= best).sum() + 1) / (len(ends) + 2)
    return float(2 * ahead / math.sqrt(2 * enough))
