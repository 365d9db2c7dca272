"""Metrics such as `val_loss.min`, which W&B derives from a logged one after `define_metric`."""

import math
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

Tallies = dict[str, tuple[float, int]]
"""Each one's value so far, and how many values went into it."""

_FOLDS: dict[str, Callable[[float, float, int], float]] = {
    "min": lambda so_far, value, count: min(so_far, value),
    "max": lambda so_far, value, count: max(so_far, value),
    "mean": lambda so_far, value, count: so_far + (value - so_far) / count,
    "first": lambda so_far, value, count: so_far,
    "last": lambda so_far, value, count: value,
}


def base_of(name: str) -> str:
    base, _, ending = name.rpartition(".")
    return base if base and ending in (*_FOLDS, "best") else name


class Aggregates:
    def __init__(self, wanted: Iterable[str], tallies: Tallies) -> None:
        """`tallies` are those from before a pause."""
        self.tallies = dict(tallies)
        self.defined: dict[str, str] = {}
        """The wanted names that the script has defined, with the fold of each."""
        self._wanted = [name for name in wanted if base_of(name) != name]
        self._channels: dict[str, str] = {}

    def define(self, pattern: str, summaries: str, goal: str) -> None:
        for name in self._wanted:
            base, _, fold = name.rpartition(".")
            if fnmatchcase(base, pattern.replace("[", "[[]")) and fold in summaries.lower():
                best = "max" if goal.lower().startswith("max") else "min"
                self.defined[name] = best if fold == "best" else fold

    def take(self, name: str, channel: str, value: float) -> float:
        """A value that is not finite is passed on, so that its trial is seen to diverge."""
        if not math.isfinite(value) or self._channels.setdefault(name, channel) != channel:
            return value
        so_far, count = self.tallies.get(name, (value, 0))
        self.tallies[name] = _FOLDS[self.defined[name]](so_far, value, count + 1), count + 1
        return self.tallies[name][0]
