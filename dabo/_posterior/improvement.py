"""The chance that a trial improves on the incumbent: it beats its value, within the constraints.

With several objectives that is asked under a number of caps, each with an incumbent of its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dabo._history.constraints import Constraint
from dabo._history.state import State
from dabo._history.timeline import Timeline
from dabo._history.trial import Trial
from dabo._posterior.caps import Caps
from dabo._posterior.forecaster import Forecaster
from dabo._posterior.metric_outlook import MetricOutlook
from dabo._posterior.observations import Observations
from dabo.forecast import Forecast
from dabo.policy import Floats


class Aim(NamedTuple):
    cap: int
    limits: list[float | None]
    chance: float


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
    ) -> None:
        self.posterior = posterior = forecaster.posterior(seen)
        self.task_difficulty = np.array(posterior.task_difficulty)
        self.config_difficulty, self.resolved = posterior.config_difficulty, posterior.resolved
        self._seen, self._warping = seen, seen.warping
        known = started, seen, timeline, forecaster
        self._constraints = [
            (each, MetricOutlook(each.metric, each.sign, *known, each.limit))
            for each in state.constraints
        ]
        front = state.scoreboard.incumbents
        losses, self._caps = front.losses, None
        if not len(losses) and (stand_in := state.scoreboard.front_runner) is not None:
            losses = state.prospects[[stand_in]]
        # A value that is better at all is better by the metric's resolution.
        exact, passed = (self._losses(losses - gap) for gap in (0, state.resolution.step / 2))
        # The forecaster reads a long curve at few points, and may not have seen its best.
        self._to_beat = np.maximum(exact, posterior.best) - (exact - passed)
        """Under each cap, the loss that margins count from. With none, any value is a gain."""
        if (objectives := state.settings.objectives) and len(front.losses):
            outlooks = [MetricOutlook(name, sign, *known) for name, sign in objectives]
            self._caps = Caps(outlooks, front)
            typical = max(self._to_beat.max(), posterior.best + posterior.spread)
            self._to_beat = np.append(self._to_beat, typical)[self._caps.rivals]

    def chances(self, targets: Floats, margins: Floats) -> Floats:
        """[rows, margins]: of a feasible value `margins` spreads better, by `targets` [rows].

        With caps it is the mean over them: the share of the front that should move so far.
        """
        return self._under_caps(targets, margins).mean(1)

    def win_chances(self, least_gain: float) -> Floats:
        """[rows]: of any gain by its end, anywhere on the front."""
        return self._under_caps(self._seen.ends, np.array([least_gain]))[..., 0].max(1)

    def hardest_constraints(self) -> list[tuple[float, Constraint]]:
        """Each row's least chance to meet a constraint, and that one. Empty with none."""
        if not self._constraints:
            return []
        chances = self._feasibilities(self._seen.ends)
        hardest = [self._constraints[index][0] for index in chances.argmin(0)]
        return list(zip(chances.min(0).tolist(), hardest, strict=True))

    def threshold(self, margin: float, cap: int = 0) -> float | None:
        if not len(self._to_beat):
            return None
        return float(self._warping.values(self._to_beat[cap] - margin * self.posterior.spread))

    def middle_cap(self) -> int:
        """One whose incumbent is a point in the middle of the front."""
        known = np.flatnonzero(self._caps.rivals >= 0) if self._caps else np.zeros(0, int)
        return int(known[np.argsort(self._to_beat[known])[len(known) // 2]]) if len(known) else 0

    def likeliest_cap(self, row: int, target: float, margin: float) -> Aim | None:
        """Where on the front a row has its best chance. None with one objective."""
        if not self._caps:
            return None
        chances = self._under_caps(np.minimum(target, self._seen.ends), np.array([margin]))
        cap = int(chances[row, :, 0].argmax())
        return Aim(cap, self._caps.limits(cap), float(chances[row, cap, 0]))

    def forecast(self, row: int, target: float) -> Forecast:
        edges, probabilities = self.posterior.histogram(row, min(target, 1.0))
        return Forecast(self._warping.values(edges + self._seen.shifts[row]), probabilities)

    def _under_caps(self, targets: Floats, margins: Floats) -> Floats:
        """[rows, caps, margins]"""
        posterior, chances = self.posterior, np.ones((len(targets), 1, len(margins)))
        if len(self._to_beat):
            distinct, which = np.unique(self._to_beat, return_inverse=True)
            beyond = margins + (posterior.best - distinct[:, None]) / posterior.spread
            chances = posterior.chances(targets, beyond.ravel()).reshape(-1, *beyond.shape)[
                :, which
            ]
        if self._caps:
            chances = chances * self._caps.chances(targets)[..., None]
        return chances * self._feasibilities(targets).prod(0)[:, None, None]

    def _feasibilities(self, targets: Floats) -> Floats:
        """[constraints, rows]"""
        chances = [
            outlook.chances(targets, outlook.warping.losses([constraint.limit]))[:, 0]
            for constraint, outlook in self._constraints
        ]
        return np.array(chances).reshape(-1, len(targets))

    def _losses(self, signed: Floats) -> Floats:
        return self._warping.losses(self._warping.sign * signed)
