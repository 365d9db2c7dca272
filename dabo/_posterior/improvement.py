"""The chance that a trial improves on the incumbent: it beats its value, within the constraints."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dabo._acquisition.cost import Floats
from dabo._history.constraints import Constraint
from dabo._history.events import Trial
from dabo._history.state import State
from dabo._history.timeline import Timeline
from dabo._posterior.feasibility import Feasibility
from dabo._posterior.forecaster import Forecaster, Observations
from dabo.forecast import Forecast
from dabo.policy import Policy


class Improvement:
    """For each row of `seen`, whose first rows are the `started` trials. Targets are in steps."""

    def __init__(
        self,
        state: State,
        started: Sequence[Trial],
        seen: Observations,
        timeline: Timeline,
        forecaster: Forecaster,
        policy: Policy,
    ) -> None:
        self.posterior = posterior = forecaster.posterior(seen)
        self._curves, self._warping, self._length = seen.curves, seen.warping, timeline.length
        self._feasibilities = [
            Feasibility(constraint, started, seen, timeline, forecaster, policy)
            for constraint in state.constraints
        ]
        self._to_beat = None
        """The loss that margins count from. While no report is feasible, any value is a gain."""
        if (best := state.incumbent) is not None:
            loss = float(seen.warping.losses(best.value))
            # Against a warm start's best, which nothing here may reach, all chances would be noise.
            own = _own_best(state) if _ran_elsewhere(state.trials[best.trial]) else best.value
            lag = np.inf if own is None else float(seen.warping.losses(own)) - loss
            allowance = min(lag, policy.warm_start_allowance * posterior.spread)
            excluded = state.sign * best.value > state.losses.min() and posterior.probabilistic
            self._to_beat = (loss if excluded else posterior.best) + allowance

    def chances(self, targets: Floats, margins: Floats) -> Floats:
        """[rows, margins]: of a feasible value `margins` spreads better, by `targets` [rows]."""
        shares, posterior = targets / self._length, self.posterior
        chances = np.ones((len(targets), len(margins)))
        if self._to_beat is not None:
            beyond = margins + (posterior.best - self._to_beat) / posterior.spread
            chances = posterior.chances(shares, beyond)
            if posterior.probabilistic:
                floor = self._warping.lowest_loss
                chances[:, posterior.best - beyond * posterior.spread < floor] = 0
        for feasibility in self._feasibilities:
            chances = chances * feasibility.chances(shares)[:, None]
        return chances

    def ties(self, width: float) -> NDArray[np.bool_]:
        """Whether each started row's best lies within `width` spreads of the value to beat."""
        if self._to_beat is None or not self.posterior.probabilistic:
            return np.zeros(len(self._curves), dtype=bool)
        gaps = np.abs(np.fmin.reduce(self._curves, 1) - self._to_beat)
        return np.less_equal(gaps, width * self.posterior.spread)

    def hardest_constraints(self, ends: Floats) -> list[tuple[float, Constraint]]:
        """Each row's least chance to meet a constraint, and that one. Empty with none."""
        if not self._feasibilities:
            return []
        chances = np.array([each.chances(ends / self._length) for each in self._feasibilities])
        hardest = [self._feasibilities[index].constraint for index in chances.argmin(0)]
        return list(zip(chances.min(0).tolist(), hardest, strict=True))

    def threshold(self, margin: float) -> float | None:
        if self._to_beat is None:
            return None
        return float(self._warping.values(self._to_beat - margin * self.posterior.spread))

    def forecast(self, row: int, step: int) -> Forecast:
        edges, probabilities = self.posterior.histogram(row, min(step / self._length, 1.0))
        return Forecast(self._warping.values(edges), probabilities)


def _ran_elsewhere(trial: Trial) -> bool:
    return trial.status in ("finished", "killed") and not trial.charged


def _own_best(state: State) -> float | None:
    losses = state.feasible_losses
    own = (losses[index] for index in state.ranking if not _ran_elsewhere(state.trials[index]))
    best = next(own, np.inf)
    return state.sign * best if best < np.inf else None
