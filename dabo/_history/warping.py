"""A metric's bounds, and the map between its values and the losses that the forecaster reads."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Bounds = tuple[float | None, float | None]

LARGEST_VALUE = 1e150
"""Values are cut off here, so that their differences and squares stay finite."""
SOFTNESS = 1e-3
"""Nearer to the bound than this share of a typical trial's gap, differences count again."""


@dataclass(frozen=True)
class Warping:
    """Near the bound that a metric improves toward, ratios of the gap to that bound count.

    Far from it the logarithm is as good as straight, so an offset does no harm.
    """

    sign: int
    floor: float = -LARGEST_VALUE
    ceiling: float = LARGEST_VALUE
    """The bounds of `sign * value`."""
    origin: float | None = None
    """The `sign * value` that gaps are measured from, or None for plain differences."""
    side: int = 1
    """1 if the origin lies beyond the best value, and -1 if beyond the worst."""

    @classmethod
    def fit(
        cls,
        sign: int,
        extremes: tuple[float, float],
        trial_bests: NDArray[np.floating],
        bounds: Bounds = (None, None),
        log_scale: bool | None = None,
    ) -> "Warping":
        """`extremes` and `trial_bests` are of `sign * value`. The extremes lie within `bounds`."""
        lowest, highest = extremes
        floor, ceiling = (None if bound is None else sign * bound for bound in bounds[::sign])
        if floor is None:  # a loss stops at zero, and a score between zero and one at one
            floor = -1 if lowest >= -1 and highest <= 0 else 0 if lowest >= 0 else -LARGEST_VALUE
        if ceiling is None:
            ceiling = 0 if highest <= 0 else LARGEST_VALUE
        if log_scale and min(sign * lowest, sign * highest) > 0:
            return cls(sign, floor, ceiling, 0.0, sign)
        if log_scale is not None or floor == -LARGEST_VALUE:
            return cls(sign, floor, ceiling)
        gaps = trial_bests[np.isfinite(trial_bests) & (trial_bests > floor)] - floor
        softening = SOFTNESS * (float(np.median(gaps)) if len(gaps) else 1)
        return cls(sign, floor, ceiling, min(floor - softening, math.nextafter(floor, -math.inf)))

    @property
    def lowest_loss(self) -> float:
        endless = self.origin is not None and self.side * (self.floor - self.origin) <= 0
        return -math.inf if endless else float(self.losses(self.sign * self.floor))

    def losses(self, values: ArrayLike) -> NDArray[np.float64]:
        signed = (self.sign * np.asarray(values, np.float64)).clip(self.floor, self.ceiling)
        if self.origin is None:
            return signed
        return self.side * np.log(self.side * (signed - self.origin))

    def values(self, losses: ArrayLike) -> NDArray[np.float64]:
        signed = np.asarray(losses, np.float64)
        if self.origin is not None:
            logs = (self.side * signed).clip(-math.log(LARGEST_VALUE), math.log(LARGEST_VALUE))
            signed = self.origin + self.side * np.exp(logs)
        return self.sign * signed.clip(self.floor, self.ceiling) + 0.0  # never minus zero
