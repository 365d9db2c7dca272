"""Tasks whose best learning rate is known to lie inside the searched range, or far beyond it."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from ray import tune

from dabo._history.events import Config
from dabo.benchmarks.data.table import Table
from dabo.study import Study

BEYOND = 20
_BEST_RATE, _FLOOR = 1e-3, 0.2
_FEWEST_ROWS, _NARROWEST, _WIDEST = 24, 30, 1000


class Bowl:
    """A made-up task of one to six keys. All but `key` have their optimum inside, or no effect.

    That is a learning rate, under a name that says so in half of the tasks. A higher rate learns
    faster at first, and the bowl is steeper on that side.
    """

    max_t = 12

    def __init__(self, seed: int, side: str | None) -> None:
        """`side` is the edge that the best rate lies beyond."""
        self._rng = rng = np.random.default_rng(seed)
        decades, inside = rng.uniform(1.5, 3.5), rng.uniform(0.25, 0.75)
        below = {"high": decades + math.log10(BEYOND), "low": -math.log10(BEYOND)}
        low = _BEST_RATE / 10 ** below.get(side or "", inside * decades)
        self.key = ("lr", "rate")[seed // 2 % 2]
        self.space: dict[str, Any] = {self.key: tune.loguniform(low, low * 10**decades)}
        others = int(rng.integers(6))
        self.space |= {f"x{key}": tune.uniform(1, 2) for key in range(others)}
        self._optima = rng.uniform(1.25, 1.75, others)
        self._weights = rng.uniform(0, 1, others) * (rng.random(others) < 0.6)
        self._curvature, self._skew = rng.uniform(0.05, 0.25), rng.uniform(1, 3)
        self._ceiling, self._noise = rng.choice([4, 100]), rng.choice([0, 0.01, 0.03])

    def level(self, config: Config, step: int) -> float:
        off = math.log10(config[self.key] / _BEST_RATE)
        others = np.array([config[f"x{key}"] for key in range(len(self._optima))])
        gap = self._curvature * off**2 * (self._skew if off > 0 else 1)
        gap += self._weights @ (others - self._optima) ** 2
        floor = _FLOOR - self._ceiling * math.expm1(-gap / self._ceiling)
        return floor + math.exp(-8 * step / self.max_t * 10 ** (0.15 * off))

    def regret(self, study: Study) -> float:
        """Of its winner without noise, beside the floor that the best configuration falls to."""
        assert study.best
        return self.level(study.best.config, study.best.step) - _FLOOR

    def value(self, config: Config, step: int) -> float:
        return self.level(config, step) * self._rng.lognormal(0, self._noise)


@dataclass(frozen=True)
class Narrowed:
    """A recorded task, with only the runs whose `key` lies in a part of its range."""

    table: Table
    key: str
    side: str | None


def cuts_of(table: Table) -> list[Narrowed]:
    """For a key whose best runs lie close together, a range around them and one far short."""
    best = np.argsort(table.best_losses)[: max(5, len(table.rows) // 15)]
    for key, declared in table.space.items():
        if not declared.get("log") or not all(key in config for config in table.configs):
            continue
        logs = np.log([config[key] for config in table.configs])
        optimum, low, high = np.median(logs[best]), logs.min(), logs.max()
        room = min(optimum - low, high - optimum)
        short, width = math.log(BEYOND), math.log(_WIDEST)
        parts = {
            None: np.abs(logs - optimum) <= width / 2,
            "high": np.abs(logs - (optimum - short - width / 2)) <= width / 2,
            "low": np.abs(logs - (optimum + short + width / 2)) <= width / 2,
        }
        cuts = [
            Narrowed(
                replace(table, rows=tuple(table.rows[i] for i in np.flatnonzero(kept))), key, side
            )
            for side, kept in parts.items()
            if kept.sum() >= _FEWEST_ROWS and np.ptp(logs[kept]) >= math.log(_NARROWEST)
        ]
        if any(cut.side for cut in cuts) and logs[best].std() < min(room, 0.15 * (high - low)):
            return cuts
    return []
