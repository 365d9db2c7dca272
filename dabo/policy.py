"""DC-MFPI: run the trial likeliest to pass a threshold within a horizon, both set by difficulty."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dabo.errors import DaboError

NARROWING = np.array([1, 0.3, 0.05])
"""The shares of its margin that a decision may settle for."""


@dataclass(frozen=True)
class Policy:
    """The horizon is `b_max * exp(-alpha * (|d_cfg| - easy))` further steps, at most `b_max`.

    The threshold lies `10 ** (log_margin + margin_slope * |d_task|)` spreads beyond the best value.
    """

    alpha: float
    log_margin: float
    margin_slope: float
    easy: float = 0.0
    shortest_share: float = 1.0
    """Each decision scales the horizons by a uniform draw from here to 1."""
    margin_jitter: float = 0.0
    """Each decision moves the margin by up to this many decades either way."""
    margin_decay: float = 0.0
    """Decades by which the margin shrinks over the search, as the large gains run out."""
    growth: float = 0.3
    """A job runs for one grid point, plus this share of the points so far."""
    thrift: float = 0.0
    """A chance is divided by the next job's length to this power: cheap looks come first."""
    greedy_share: float = 0.25
    """Decisions that ignore cost. Without them an endless pool is probed and never trained."""
    least_chance: float = 0.0
    """A margin that no trial has this chance to pass is narrowed: so far out, ranks are noise."""

    def horizons(
        self, length: int, config_difficulty: NDArray[np.float64], rng: np.random.Generator
    ) -> NDArray[np.int64]:
        share = np.exp(-self.alpha * np.maximum(config_difficulty - self.easy, 0))
        share = share * rng.uniform(self.shortest_share, 1)
        return np.maximum(1, np.floor(length * share)).astype(np.int64)

    def margin(self, task_difficulty: float, progress: float, rng: np.random.Generator) -> float:
        exponent = self.log_margin + self.margin_slope * task_difficulty
        exponent += self.margin_jitter * rng.uniform(-1, 1) - self.margin_decay * progress
        return float(10**exponent)

    def widest_in_reach(self, chances: NDArray[np.float64]) -> int:
        """The index into NARROWING to decide by, from the `chances` [trials, NARROWING]."""
        in_reach = chances.max(0, initial=0) >= self.least_chance
        return int(in_reach.argmax()) if in_reach.any() else len(NARROWING) - 1

    def scores(
        self, chances: NDArray[np.float64], points: NDArray[np.int64], rng: np.random.Generator
    ) -> NDArray[np.float64]:
        """What a decision maximises, for trials that have reached `points` of the grid."""
        thrift = 0.0 if rng.random() < self.greedy_share else self.thrift
        return chances / (1 + self.growth * points) ** thrift


POLICIES = {
    "default": Policy(
        alpha=0.2,
        easy=4,
        log_margin=-0.9,
        margin_slope=0.1,
        shortest_share=0.7,
        margin_jitter=0.7,
        margin_decay=1.2,
        thrift=0.6,
        least_chance=0.01,
    ),
    "paper": Policy(alpha=1 / 32, log_margin=-1, margin_slope=-1 / 4),
    "mfpi-random": Policy(
        alpha=0, log_margin=-2.5, margin_slope=0, shortest_share=0, margin_jitter=1.5
    ),
}


def policy_named(policy: str | Policy) -> Policy:
    if isinstance(policy, Policy):
        return policy
    if not isinstance(policy, str) or policy not in POLICIES:
        raise DaboError(f"policy must be one of {', '.join(map(repr, POLICIES))}, got {policy!r}")
    return POLICIES[policy]
