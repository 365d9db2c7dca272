"""The chance that a trial meets a constraint, from its curve or from its configuration."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from dabo._history.constraints import Constraint
from dabo._history.timeline import Timeline
from dabo._history.trial import Report, Trial
from dabo._history.warping import Warping
from dabo._posterior.forecaster import Forecaster
from dabo._posterior.observations import Observations
from dabo.policy import Floats

_NOISE = 0.02
"""Of the regression over configurations, as a share of its prior variance."""
_FIXED_NOISE = 0.25
"""A metric is fixed if it varies within a trial by under this share of its spread over trials."""
_LATE_MOVE_CHANCE = 0.02
"""Until a trial has finished, a metric that has never moved has this chance to move later."""


class Feasibility:
    """Of one constraint, for each row of `seen`, whose first rows are the `started` trials."""

    def __init__(
        self,
        constraint: Constraint,
        started: Sequence[Trial],
        seen: Observations,
        timeline: Timeline,
        forecaster: Forecaster,
    ) -> None:
        self.constraint = constraint
        self._chances, self._posterior = np.ones(len(seen.configs)), None
        series = [_finite(trial.metrics.get(constraint.metric, [])) for trial in started]
        known = np.flatnonzero([len(reports) for reports in series])
        if not len(known):
            return
        series, trials = [series[row] for row in known], [started[row] for row in known.tolist()]
        values = [np.array([report.value for report in reports]) for reports in series]
        everything = constraint.sign * np.concatenate([*values, [constraint.limit]])
        bests = np.array([(constraint.sign * own).min() for own in values])
        warping = Warping.fit(constraint.sign, (everything.min(), everything.max()), bests)
        losses, limit = [warping.losses(own) for own in values], warping.losses(constraint.limit)

        if (noise := _noise_if_fixed(trials, series, losses)) is not None:
            means, deviations = _regress(seen.encoded, known, np.array([x.mean() for x in losses]))
            deviations[known] = noise
            if noise == 0:
                means[known] = [own[0] for own in losses]
            with np.errstate(divide="ignore", invalid="ignore"):
                self._chances = np.nan_to_num(ndtr((limit - means) / deviations), nan=1)
            if not any(trial.fate == "finished" for trial in trials):
                self._chances = np.maximum(self._chances, _LATE_MOVE_CHANCE)
            return

        self._order = np.r_[known, np.setdiff1d(np.arange(len(seen.configs)), known)]
        curves, lengths = zip(*map(timeline.curve, series), strict=True)
        posterior = forecaster.posterior(
            Observations(
                [seen.configs[row] for row in self._order],
                seen.encoded[self._order],
                warping.losses(np.array(curves)),
                np.array(lengths),
                seen.times,
                seen.ends[self._order],
                warping,
            )
        )
        if posterior.probabilistic:
            self._posterior = posterior
            self._margin = np.array([(posterior.best - limit) / posterior.spread])

    def chances(self, targets: Floats) -> Floats:
        """[rows]: of meeting it at some step from now to `targets`, shares of a full trial."""
        if self._posterior is None:
            return self._chances
        chances = self._posterior.chances(targets[self._order], self._margin)[:, 0]
        return chances[np.argsort(self._order)]


def _finite(reports: list[Report]) -> list[Report]:
    return [report for report in reports if math.isfinite(report.value)]


def _noise_if_fixed(
    trials: list[Trial], series: list[list[Report]], losses: list[Floats]
) -> float | None:
    """The noise of a metric that the configuration fixes. None if training may move it.

    A slow drift looks like noise at first, so only a whole trial can show that it is noise.
    """
    whole = [own for trial, own in zip(trials, losses, strict=True) if trial.fate == "finished"]
    if not any(np.ptp(own) for own in losses):
        lasted = sum(t.step >= 3 * s[0].step for t, s in zip(trials, series, strict=True))
        return 0.0 if whole or lasted > 1 else None
    noise = max((float(own.std()) for own in whole), default=math.inf)
    noise = max(noise, float(np.mean([own.std() for own in losses])))
    return noise if noise <= _FIXED_NOISE * np.std([own.mean() for own in losses]) else None


def _regress(
    configs: NDArray[np.float32], known: NDArray[np.int64], values: Floats
) -> tuple[Floats, Floats]:
    """Each row's mean and deviation under a Gaussian process: a plane, and smooth bends in it."""
    points = configs.astype(np.float64)
    norms, products = np.square(points).sum(1), points @ points[known].T
    kernel = 1 + 4 * products + np.exp(2 * products - norms[:, None] - norms[known])
    precision = np.linalg.inv(kernel[known] + _NOISE * np.eye(len(known)))
    weights = precision @ (values - values.mean())
    # One value says nothing of the spread, so it counts beside a guess of 1.
    scale = ((values - values.mean()) @ weights + (len(known) < 3)) / len(known)
    variances = 2 + 4 * norms + _NOISE - (kernel @ precision * kernel).sum(1)
    return values.mean() + kernel @ weights, np.sqrt(max(scale, 1e-12) * variances)
