"""How long a full trial is, and each trial's curve as the forecaster reads it."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import dropwhile

import numpy as np
from numpy.typing import NDArray

from dabo._history.grid import MAX_RESOLUTION, step_grid
from dabo._history.state import State
from dabo._history.trial import Report

Curve = tuple[NDArray[np.float64], int]
"""Values on the grid, NaN from any divergence on, and the number of points reached."""

SHORTEST_GUESS = 16
"""With no `max_t`, a full trial is taken to have at least this many reports."""
_ENDS_TO_TRUST = 4
"""A shorter one sets the length only once another ends there, or this many have ended."""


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

    def next_stop(self, steps: int | NDArray[np.int64], growth: float) -> NDArray[np.int64]:
        """Where a job from `steps` ends: one grid point on, and more the further it has come."""
        seen = np.searchsorted(self.grid, steps, side="right")
        points = np.minimum((seen * (1 + growth) + 1e-9).astype(np.int64), len(self.grid) - 1)
        return np.where(seen == len(self.grid), steps + self.stride, self.grid[points])

    def curve(self, reports: list[Report]) -> Curve:
        reports = list(dropwhile(lambda each: not math.isfinite(each.value), reports)) or reports
        steps, values = [each.step for each in reports], [each.value for each in reports]
        diverged_at = next((r.step for r in reports if not math.isfinite(r.value)), math.inf)
        points = self.grid.tolist()
        reached = max(1, bisect_right(points, steps[-1]))
        # Very frequent reports are averaged, as one of them would mostly show its noise.
        window = self.length // MAX_RESOLUTION
        row = np.full(len(points), math.nan)
        for index, point in enumerate([*points[: reached - 1], steps[-1]]):
            if point < diverged_at:
                row[index] = _value_at(steps, values, point, window)
        return row, reached


def _value_at(steps: list[int], values: list[float], step: int, window: int) -> float:
    after = bisect_left(steps, step)
    if steps[after] == step or after == 0:
        first = min(after, bisect_right(steps, step - window))
        return sum(value / (after + 1 - first) for value in values[first : after + 1])
    if not math.isfinite(values[after]):
        return values[after - 1]
    share = (step - steps[after - 1]) / (steps[after] - steps[after - 1])
    return (1 - share) * values[after - 1] + share * values[after]


def timeline_of(state: State) -> Timeline:
    if (max_t := state.settings.max_t) is not None:
        return _shared(max_t, min(state.stride, max_t), True)
    steps = state.steps
    longest = int(steps.max(initial=0))
    ended = steps[state.having("finished")]
    # A short trial may have given up early: its length counts once others bear it out.
    borne_out = (ended == longest).sum() > 1 or len(ended) >= _ENDS_TO_TRUST
    is_long = longest >= SHORTEST_GUESS * state.stride
    if longest and longest in ended and (is_long or borne_out):
        return _shared(longest, state.stride, True)
    reports = max(SHORTEST_GUESS, 2 * longest / state.stride)
    return _shared(2 ** math.ceil(math.log2(reports)) * state.stride, state.stride, False)


def typical_length(state: State, planned: NDArray[np.int64]) -> float:
    """The mean steps of a trial that runs to its end. `planned` are those of random samples.

    Where none is planned, trials may still end early by themselves. The longest then counts as one
    more that has, so that a single short one cannot cut the search short.
    """
    if len(planned):
        return float(planned.mean())
    ended = state.steps[state.having("finished")]
    return float(np.append(ended[ended > 0], timeline_of(state).length).mean())


_shared = lru_cache(maxsize=64)(Timeline)
