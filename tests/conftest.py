import os

import numpy as np
import pytest
from scipy.stats import norm

# Test files run side by side, and Ray's workers would otherwise give way to all of them.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112
# Threads that wait for each other on a busy core make small networks ten times slower.
os.environ["OMP_NUM_THREADS"] = "1"


class Scripted:
    """A forecaster that knows `loss(config, share)`, up to a doubt that shrinks with reports."""

    def __init__(self, loss, doubt=0.05):
        self.loss, self.doubt, self._curves = loss, doubt, {}

    def curve(self, config, times):
        if (key := (repr(config), times.tobytes())) not in self._curves:
            self._curves[key] = [self.loss(config, share) for share in times]
        return self._curves[key]

    def posterior(self, observations):
        return ScriptedPosterior(self, observations)


class ScriptedPosterior:
    probabilistic, task_difficulty, spread, likeness = True, 4.0, 1.0, None

    def __init__(self, script, observations):
        self.best = np.nanmin(observations.curves)
        self.config_difficulty = np.full(len(observations.configs), 4.0)
        self._warping, self._ends_only = observations.warping, observations.ends_only
        self._times = times = observations.times
        self._truth = np.array([script.curve(config, times) for config in observations.configs])
        self._seen = np.zeros(len(observations.configs), int)
        self._seen[: len(observations.lengths)] = observations.lengths
        self._doubt = script.doubt / (1 + self._seen)

    def chances(self, targets, margins):
        ahead = np.arange(len(self._times)) >= self._seen[:, None, None]
        within = ahead & (self._times <= targets[:, None, None] + 1e-9)
        if self._ends_only:
            within &= (
                np.arange(len(self._times))
                == within.shape[-1] - 1 - within[..., ::-1].argmax(-1)[..., None]
            )
        lowest = np.where(within, self._truth[:, None], np.inf).min(-1)
        thresholds = self._warping.sign * self._warping.values(self.best - margins)
        return norm.cdf(thresholds, lowest, self._doubt[:, None])

    def resolved(self, targets):
        return np.full(targets.shape, 0.75)

    def histogram(self, row, target):
        centre, edges = np.interp(target, self._times, self._truth[row]), np.linspace(-4, 4, 17)
        values = self._warping.sign * (centre + self._doubt[row] * edges)
        return self._warping.losses(values), np.diff(norm.cdf(edges))


@pytest.fixture(scope="session")
def scripted():
    return Scripted
