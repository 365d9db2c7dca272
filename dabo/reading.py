"""Between a metric's values and the losses that the forecaster reads."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dabo.timeline import LARGEST_VALUE

_LARGEST_LOG = math.log(LARGEST_VALUE)


@dataclass(frozen=True)
class Reading:
    sign: int
    logarithmic: bool
    """Whether ratios count in place of differences. All values are then positive."""

    def losses(self, values: ArrayLike) -> NDArray[np.float64]:
        numbers = np.asarray(values, dtype=np.float64)
        return self.sign * (np.log(numbers) if self.logarithmic else numbers)

    def values(self, losses: ArrayLike) -> NDArray[np.float64]:
        numbers = self.sign * np.asarray(losses, dtype=np.float64)
        return (
            np.exp(np.clip(numbers, -_LARGEST_LOG, _LARGEST_LOG)) if self.logarithmic else numbers
        )
