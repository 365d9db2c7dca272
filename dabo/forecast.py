"""A predicted distribution over one value, in the metric's own units."""

import math

import numpy as np
from numpy.typing import ArrayLike

from dabo.errors import DaboError


class Forecast:
    """A histogram: `probabilities[i]` lies evenly between `edges[i]` and `edges[i + 1]`."""

    def __init__(self, edges: ArrayLike, probabilities: ArrayLike) -> None:
        bounds = np.asarray(edges, dtype=np.float64)
        masses = np.asarray(probabilities, dtype=np.float64)
        if bounds[0] > bounds[-1]:
            bounds, masses = bounds[::-1], masses[::-1]
        cumulative = np.concatenate([[0.0], np.cumsum(masses)])
        self._edges = bounds
        self._cumulative = cumulative / cumulative[-1]

    @classmethod
    def certain(cls, value: float) -> "Forecast":
        """The forecast of a value that is already known."""
        return cls([value, value], [1.0])

    @property
    def median(self) -> float:
        return self.quantile(0.5)

    def quantile(self, q: float) -> float:
        """The value that the outcome stays below with probability `q`."""
        if not 0 <= q <= 1:
            raise DaboError(f"a quantile lies between 0 and 1, got {q!r}")
        if self._edges[0] == self._edges[-1]:
            return float(self._edges[0])
        return float(np.interp(q, self._cumulative, self._edges))

    def cdf(self, value: float) -> float:
        """The probability that the outcome is at most `value`."""
        if value >= self._edges[-1]:
            return 1.0
        return float(np.interp(value, self._edges, self._cumulative, left=0.0))

    def log_density(self, value: float) -> float:
        upper = int(np.searchsorted(self._edges, value, side="right"))
        if not 0 < upper < len(self._edges):
            return -math.inf
        mass = self._cumulative[upper] - self._cumulative[upper - 1]
        width = self._edges[upper] - self._edges[upper - 1]
        return math.log(mass / width) if mass > 0 else -math.inf

    def __repr__(self) -> str:
        low, high = self.quantile(0.05), self.quantile(0.95)
        return f"Forecast(median={self.median:.4g}, 90% within {low:.4g} to {high:.4g})"
