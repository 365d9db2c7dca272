"""How good forecasts were, once the true values are known."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dabo.forecast import Forecast

LOWEST_LOG_DENSITY = -10.0
"""A floor, so that one value outside a forecast's range does not decide the mean."""


@dataclass(frozen=True)
class Outcomes:
    """One entry for each forecast. A bare number as a forecast has no level and no density."""

    truths: np.ndarray
    medians: np.ndarray
    levels: np.ndarray
    """The share of the forecast that lay below the true value."""
    log_densities: np.ndarray
    """Of the value in units of its own size, so that tasks of any scale can be averaged."""

    @classmethod
    def of(cls, forecasts: Sequence[Forecast | float], truths: Sequence[float]) -> "Outcomes":
        judged = [
            (forecast.median, forecast.cdf(truth), forecast.log_density(truth))
            if isinstance(forecast, Forecast)
            else (forecast, np.nan, np.nan)
            for forecast, truth in zip(forecasts, truths, strict=True)
        ]
        medians, levels, log_densities = np.array(judged).T
        log_densities = np.maximum(log_densities + np.log(_sizes(truths)), LOWEST_LOG_DENSITY)
        return cls(np.array(truths), medians, levels, log_densities)

    @classmethod
    def join(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def where(self, chosen: np.ndarray) -> "Outcomes":
        return Outcomes(*(column[chosen] for column in vars(self).values()))

    @property
    def relative_errors(self) -> np.ndarray:
        return np.abs(self.medians - self.truths) / _sizes(self.truths)

    @property
    def capped_mape(self) -> float:
        return float(np.minimum(self.relative_errors, 1).mean())

    def coverage(self, share: float = 0.9) -> float:
        """How often the central interval of this share held the true value."""
        if np.isnan(self.levels).any():
            return float("nan")
        return float((np.abs(self.levels - 0.5) <= share / 2).mean())

    def misses(self) -> tuple[float, float]:
        """How often the true value lay below the central 90% interval, and how often above it."""
        return float((self.levels < 0.05).mean()), float((self.levels > 0.95).mean())

    def summary(self) -> dict[str, Any]:
        return {
            "Capped MAPE": self.capped_mape,
            "MAPE": float(self.relative_errors.mean()),
            "RMSE": float(np.sqrt(np.square(self.medians - self.truths).mean())),
            "Log-likelihood": float(self.log_densities.mean()),
            "90% coverage": self.coverage(),
        }


def _sizes(truths: Sequence[float] | np.ndarray) -> np.ndarray:
    return np.maximum(np.abs(truths), 1e-12)
