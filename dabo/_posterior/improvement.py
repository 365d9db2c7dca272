"""The chance that a trial improves on the incumbent: it beats its value, within the constraints."""

from collections.abc import Sequence

import numpy as np

from dabo._history.constraints import Constraint
from dabo._history.state import State
from dabo._history.timeline import Timeline
from dabo._history.trial import Trial
from dabo._posterior.feasibility import Feasibility
from dabo._posterior.forecaster import Forecaster
from dabo._posterior.observations import Observations
from dabo.forecast import Forecast
from dabo.policy import Floats

_WARM_START_ALLOWANCE = 0.5
"""Spreads by which a trial may trail a warm start's best, and still count as a gain."""


class Improvement:
    """For each row of `seen`, whose first rows are the `started` trials.

    Targets are shares of a full trial.
    """

    def __init__(
        self,
        state: State,
        started: Sequence[Trial],
        seen: Observations,
        timeline: Timeline,
        forecaster: Forecaster,
        *,
        own_only: bool = False,
    ) -> None:
        """With `own_only`, the value to beat is this run's best, whatever a warm start reached."""
        self.posterior = posterior = forecaster.posterior(seen)
        self.task_difficulty = np.array(posterior.task_difficulty)
        self.config_difficulty, self.resolved = posterior.config_difficulty, posterior.resolved
        self._warping = seen.warping
        self._feasibilities = [
            Feasibility(constraint, started, seen, timeline, forecaster)
            for constraint in state.constraints
        ]
        self._to_beat = None
        """The loss that margins count from. While no report is feasible, any value is a gain."""
        if (best := state.own_incumbent if own_only else state.incumbent) is not None:
            loss = float(seen.warping.losses(best.value))
            # Against a warm start's best, which nothing here may reach, all chances would be noise.
            own = _own_best(state) if _ran_elsewhere(state.trials[best.trial]) else best.value
            lag = np.inf if own is None else float(seen.warping.losses(own)) - loss
            allowance = 0 if own_only else min(lag, _WARM_START_ALLOWANCE * posterior.spread)
            excluded = state.sign * best.value > state.losses.min() and posterior.probabilistic
            self._to_beat = (loss if excluded else posterior.best) + allowance

    def chances(self, targets: Floats, margins: Floats) -> Floats:
        """[rows, margins]: of a feasible value `margins` spreads better, by `targets` [rows]."""
        posterior = self.posterior
        chances = np.ones((len(targets), len(margins)))
        if self._to_beat is not None:
            beyond = margins + (posterior.best - self._to_beat) / posterior.spread
            chances = posterior.chances(targets, beyond)
        for feasibility in self._feasibilities:
            chances = chances * feasibility.chances(targets)[:, None]
        return chances

    def hardest_constraints(self, ends: Floats) -> list[tuple[float, Constraint]]:
        """Each row's least chance to meet a constraint, and that one. Empty with none."""
        if not self._feasibilities:
            return []
        chances = np.array([each.chances(ends) for each in self._feasibilities])
        hardest = [self._feasibilities[index].constraint for index in chances.argmin(0)]
        return list(zip(chances.min(0).tolist(), hardest, strict=True))

    def threshold(self, margin: float) -> float | None:
        if self._to_beat is None:
            return None
        return float(self._warping.values(self._to_beat - margin * self.posterior.spread))

    def forecast(self, row: int, target: float) -> Forecast:
        edges, probabilities = self.posterior.histogram(row, min(target, 1.0))
        return Forecast(self._warping.values(edges), probabilities)


def _ran_elsewhere(trial: Trial) -> bool:
    return trial.status in ("finished", "killed") and not trial.charged


def _own_best(state: State) -> float | None:
    losses = state.feasible_losses
    own = (losses[index] for index in state.ranking if not _ran_elsewhere(state.trials[index]))
    best = next(own, np.inf)
    return state.sign * best if best < np.inf else None
