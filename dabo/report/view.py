"""Choices of display that the page and the plots share."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

Item = TypeVar("Item")

COLOURS = {
    "winner": "#d55e00",
    "finished": "#0072b2",
    "running": "#009e73",
    "paused": "#e69f00",
    "killed": "#8a94a0",
    "diverged": "#cc79a7",
    "failed": "#b3261e",
    "earlier": "#56b4e9",
    "waiting": "#c3c9d1",
    "never started": "#c3c9d1",
}


class Window(NamedTuple):
    low: float
    high: float
    log: bool


def window(curves: Iterable[Sequence[float] | np.ndarray], mode: str) -> Window:
    """A range of values that shows the best and most curves, however wild the worst are."""
    sign = 1 if mode == "min" else -1
    losses = [sign * np.asarray(curve, dtype=float) for curve in curves]
    losses = [finite for curve in losses if len(finite := curve[np.isfinite(curve)])]
    if not losses:
        return Window(0, 1, False)
    best, worst = min(curve.min() for curve in losses), np.sort([curve.max() for curve in losses])
    typical = worst[(len(worst) - 1) // 2]
    edge = min(worst[-1], best + 2 * (typical - best)) if typical > best else worst[-1]
    low, high = sorted((float(sign * best), float(sign * edge)))
    if mode == "min" and 0 < 20 * low < high:
        return Window(low / 1.15, high * 1.15, True)
    margin = 0.05 * (high - low or abs(high) or 1)
    return Window(low - margin, high + margin, False)


def thinned(items: Sequence[Item], most: int) -> list[Item]:
    """At most `most` of them, evenly spread, with the first and the last."""
    if len(items) <= most:
        return list(items)
    return [items[round(i * (len(items) - 1) / (most - 1))] for i in range(most)]
