"""Where another metric than the main one will lie, from its curve or from the configuration."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from dabo._history.settings import TRAINING_TIME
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
_PACE_NOISE = 0.1


class MetricOutlook:
    """For each row of `seen`, whose first rows are the `started` trials.

    A `limit` need only be met at some step. Without one, it is the value at the target that counts.
    """

    def __init__(
        self,
        metric: str,
        sign: int,
        started: Sequence[Trial],
        seen: Observations,
        timeline: Timeline,
        forecaster: Forecaster,
        limit: float | None = None,
    ) -> None:
        self.warping, self.typical = Warping(sign), np.zeros(0)
        """Of as many rows as it is known for: the loss by their ends."""
        self._rows, self._posterior, self._least_chance = len(seen.configs), None, 0.0
        self._fixed: tuple[Floats, Floats] | None = None
        self._accrues = timeline.length if metric == TRAINING_TIME and sign > 0 else 0
        series = [_finite(trial.metrics.get(metric, [])) for trial in started]
        known = np.flatnonzero([len(reports) for reports in series])
        if not len(known):
            return
        series, trials = [series[row] for row in known], [started[row] for row in known.tolist()]
        values = [np.array([report.value for report in reports]) for reports in series]
        everything = sign * np.concatenate([*values, [] if limit is None else [limit]])
        bests = np.array([(sign * own).min() for own in values])
        self.warping = warping = Warping.fit(sign, (everything.min(), everything.max()), bests)
        losses = [warping.losses(own) for own in values]
        noise = _noise_if_fixed(trials, series, losses)
        if self._accrues and warping.origin is not None:  # it is the pace that is fixed
            losses = [
                own[-1:] - math.log(s[-1].step) for own, s in zip(losses, series, strict=True)
            ]
            noise = _PACE_NOISE

        if noise is not None:
            means, deviations = _regress(seen.encoded, known, np.array([x.mean() for x in losses]))
            deviations[known] = noise
            means[known] = [own[0] if noise == 0 else own.mean() for own in losses]
            self._fixed, self.typical = (means, deviations), means + self._accrued(seen.ends)
            finished = any(trial.fate == "finished" for trial in trials)
            self._least_chance = 0 if finished else _LATE_MOVE_CHANCE
            return

        self.typical = np.array([own[-1] for own in losses])
        self._order = order = np.r_[known, np.setdiff1d(np.arange(self._rows), known)]
        curves, lengths = zip(*map(timeline.curve, series), strict=True)
        posterior = forecaster.posterior(
            replace(
                seen,
                configs=[seen.configs[row] for row in order],
                encoded=seen.encoded[order],
                curves=warping.losses(np.array(curves)),
                lengths=np.array(lengths),
                ends=seen.ends[order],
                warping=warping,
                ends_only=seen.ends_only or limit is None,
                memory=None,
            )
        )
        self._posterior = posterior if posterior.probabilistic else None

    def chances(self, targets: Floats, limits: Floats) -> Floats:
        """[rows, limits]: of being within each, as a loss, by `targets`: shares of a full trial."""
        if self._fixed:
            means, deviations = self._fixed[0] + self._accrued(targets), self._fixed[1]
            with np.errstate(divide="ignore", invalid="ignore"):
                chances = ndtr((limits - means[:, None]) / deviations[:, None])
            return np.maximum(np.nan_to_num(chances, nan=1), self._least_chance)
        if (posterior := self._posterior) is None:
            return np.ones((self._rows, len(limits)))
        margins = ((posterior.best - limits) / posterior.spread).clip(min=-1e6)
        return posterior.chances(targets[self._order], margins)[np.argsort(self._order)]

    def _accrued(self, targets: Floats) -> Floats | float:
        return np.log(targets * self._accrues) if self._accrues else 0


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
