"""Learning curves over the six-dimensional Hartmann function, whose optimum is known."""

from typing import Any

import numpy as np
from ray import tune

from dabo._space.space import Space
from dabo.benchmarks.data.table import Row

STEP_SECONDS = 10.0
SPACE = {f"x{index}": tune.uniform(0, 1) for index in range(6)}
_LOWEST = -3.32237
_DEPTHS = np.array([1.0, 1.2, 3.0, 3.2])
_STEEPNESS = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
_CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def regret(config: dict[str, Any]) -> float:
    """From 0 at the optimum to 1 far from any."""
    point = np.array([config[key] for key in SPACE])
    value = -_DEPTHS @ np.exp(-(_STEEPNESS * (point - _CENTRES) ** 2).sum(1))
    return float(1 - value / _LOWEST)


class Curves:
    """Each falls from 1.5 towards its regret, at a pace that `x0` sets, with a little noise."""

    def __init__(self, length: int, seed: int) -> None:
        self._length, self._rng = length, np.random.default_rng(seed)

    def row(self, config: dict[str, Any]) -> Row:
        floor, shares = regret(config), np.arange(1, self._length + 1) / self._length
        left = np.exp(-(4 + 6 * config["x0"]) * shares)
        curve = floor + (1.5 - floor) * left + self._rng.normal(0, 0.003, self._length)
        return Row(config, curve, np.full(self._length, STEP_SECONDS))

    def sample(self, count: int) -> list[Row]:
        space = Space(SPACE)
        return [self.row(space.sample(self._rng)) for _ in range(count)]
