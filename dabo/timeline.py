"""How long a full trial is, and each trial's curve on the forecaster's grid."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from dabo.grid import MAX_RESOLUTION, step_grid
from dabo.trials import Ledger, Trial

ENDLESS_REPORTS = 1000
"""With no `max_t`, a trial this long is taken to have no end of its own."""
SHORTEST_GUESS = 16
LARGEST_VALUE = 1e150
"""Values are cut off here, so that their differences and squares stay finite."""


@dataclass(frozen=True)
class Timeline:
    length: int
    """A full trial's steps: given, learned, or a guess."""
    stride: int
    known: bool
    """False while `length` is a guess."""

    @cached_property
    def grid(self) -> NDArray[np.int64]:
        return step_grid(self.length, self.stride)

    def next_stop(self, step: int, growth: float) -> int:
        """Where a job from `step` ends: one grid point on, and more the further it has come."""
        seen = int(np.searchsorted(self.grid, step, side="right"))
        if seen == len(self.grid):
            return step + self.stride
        return int(self.grid[min(seen + int(growth * seen), len(self.grid) - 1)])

    def curve(self, trial: Trial, sign: int) -> tuple[NDArray[np.float64], int]:
        """A started trial's losses on the grid, and how many points of it the trial has reached."""
        points = self.grid.tolist()
        reached = max(1, bisect_right(points, trial.step))
        # Very frequent reports are averaged, as one of them would mostly show its noise.
        window = self.length // MAX_RESOLUTION
        row = np.full(len(points), math.nan)
        for index, point in enumerate([*points[: reached - 1], trial.step]):
            if trial.diverged_at is not None and point >= trial.diverged_at:
                break
            row[index] = _value_at(trial, point, window)
        return (sign * row).clip(-LARGEST_VALUE, LARGEST_VALUE), reached


def _value_at(trial: Trial, step: int, window: int) -> float:
    steps, values = trial.steps, trial.values
    after = bisect_left(steps, step)
    if steps[after] == step or after == 0:
        first = min(after, bisect_right(steps, step - window))
        return sum(value / (after + 1 - first) for value in values[first : after + 1])
    if not math.isfinite(values[after]):
        return values[after - 1]
    share = (step - steps[after - 1]) / (steps[after] - steps[after - 1])
    return (1 - share) * values[after - 1] + share * values[after]


def timeline_of(ledger: Ledger, max_t: int | None) -> Timeline:
    if max_t is not None:
        return _shared(max_t, min(ledger.stride, max_t), True)
    steps = ledger.steps
    longest = int(steps.max(initial=0))
    ended = steps[ledger.having("finished")]
    # One trial that ends may have given up early: its length counts once others bear it out.
    if longest and longest in ended and ((ended == longest).sum() > 1 or len(ended) > 3):
        return _shared(longest, ledger.stride, True)
    reports = max(SHORTEST_GUESS, 2 * longest / ledger.stride)
    return _shared(2 ** math.ceil(math.log2(reports)) * ledger.stride, ledger.stride, False)


_shared = lru_cache(maxsize=64)(Timeline)
