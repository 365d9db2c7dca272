"""An open space made of a table: a smooth model that gives a curve for any configuration."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from ray import tune
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel

from dabo._history.events import Config
from dabo._space.space import Space
from dabo.benchmarks.baselines.dimensions import Box, Categories, Range
from dabo.benchmarks.data.table import Row, Table

MOST_FITTED = 200
REFERENCE_ROWS = 4000


class Surrogate:
    """A Gaussian process over the normal scores of all values, with one kernel for every step."""

    def __init__(self, source: Table) -> None:
        rng = np.random.default_rng(0)
        self._source = source = source.sample(MOST_FITTED, rng)
        self.box = Box(source)
        self.space = Space({key: _domain(each) for key, each in self.box.dimensions.items()})
        losses = np.array([self._losses(row) for row in source.rows])
        self._sorted = np.sort(losses[np.isfinite(losses)])
        scores = ndtri(rankdata(losses).reshape(losses.shape) / (losses.size + 1))
        self._points, self._centre = losses.size, scores.mean(0)

        inputs = self.box.coordinates
        kernel = Matern(np.ones(inputs.shape[1]), (0.1, 30), nu=2.5) + WhiteKernel(0.1, (0.01, 1))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            tuned = GaussianProcessRegressor(kernel, normalize_y=True).fit(inputs, scores.min(1))
        self._process = GaussianProcessRegressor(tuned.kernel_, optimizer=None)
        self._process.fit(inputs, scores - self._centre)
        samples = [self.space.sample(rng) for _ in range(REFERENCE_ROWS)]
        self.table = Table(source.name, source.mode, tuple(self._rows(samples)), source.space)
        """Random rows of it, which set the scale of regret."""
        self.by_ends = replace(self.table, ends_only=True)

    def row(self, config: Config) -> Row:
        return self._rows([config])[0]

    def _losses(self, row: Row) -> np.ndarray:
        """On a full trial's steps. A diverged run ends worse than any other."""
        full, losses = self._source.max_t, self._source.sign * row.curve
        if row.diverged:
            return np.pad(losses[:-1], (0, full - len(losses) + 1), constant_values=np.inf)
        return _resampled(losses, full)

    def _rows(self, configs: list[Config]) -> list[Row]:
        scores = self._process.predict(np.array([self.box.locate(each) for each in configs]))
        ranks = ndtr(scores.reshape(len(configs), -1) + self._centre) * self._points
        curves = self._source.sign * np.interp(ranks, np.arange(len(self._sorted)), self._sorted)
        key = self._source.length_key
        return [
            Row(config, _resampled(curve, int(config[key])) if key else curve)
            for config, curve in zip(configs, curves, strict=True)
        ]


def _resampled(curve: np.ndarray, points: int) -> np.ndarray:
    return np.interp(np.linspace(0, len(curve) - 1, points), np.arange(len(curve)), curve)


def _domain(dimension: Range | Categories) -> Any:
    if isinstance(dimension, Categories):
        return tune.choice(list(dimension.choices))
    low, high = dimension.low, dimension.high
    if dimension.integer:
        return (tune.lograndint if dimension.log else tune.randint)(int(low), int(high) + 1)
    return (tune.loguniform if dimension.log else tune.uniform)(low, high)
