"""Learning curves over the six-dimensional Hartmann function, whose optimum is known."""

import math
from typing import Any

import numpy as np
from ray import tune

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

    def __call__(self, config: dict[str, Any], step: int) -> float:
        floor = regret(config)
        left = math.exp(-(4 + 6 * config["x0"]) * step / self._length)
        return floor + (1.5 - floor) * left + self._rng.normal(0, 0.003)
