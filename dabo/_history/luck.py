"""How much of a report is luck, by the reports around it. Values are finite losses."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import correlate1d

Floats = NDArray[np.float64]

_WINDOW, FEWEST_REPORTS = 30, 6
_WEIGHTS = np.exp(-((np.arange(-8, 9) / 2) ** 2) / 2)
"""Of a report and those around it."""
_NEIGHBOURS = 10
_MOST_LUCK = 3
"""In deviations. A report that is better than that by more, and is no spike, has a real lead."""


def report_noise(losses: Floats, place: int) -> float:
    """The deviation of one report near `place`. It is 0 where the curve is smooth, or too short."""
    first = max(0, min(place - _WINDOW // 2, len(losses) - _WINDOW))
    near = losses[first : first + _WINDOW]
    moves = np.sign(np.diff(near))
    if len(near) < FEWEST_REPORTS or np.count_nonzero(np.diff(moves[moves != 0])) < 2:
        return 0.0
    # Second differences cancel a trend, and have six times the variance of one report.
    # The cap keeps a spike, or the steep start, from counting as noise.
    bends = np.abs(np.diff(near, 2))
    cap = 3.5 * np.median(bends) or np.quantile(bends, 0.75)
    return math.sqrt(np.square(bends.clip(max=cap)).mean() / 6)


def without_luck(losses: Floats, noise: float) -> Floats:
    """What each report should have been. A smooth curve stays as it is, sharp turns included."""
    levels = losses + _spikes(losses, noise)
    if not noise:
        return levels
    sums, totals = (correlate1d(x, _WEIGHTS, mode="constant") for x in (levels, 0 * levels + 1))
    return levels + (sums / totals - levels).clip(0, _MOST_LUCK * noise)


def level_around(losses: Floats, place: int, noise: float) -> float:
    """Where a line through the other reports puts one that was chosen for being the best."""
    level = max(float(without_luck(losses, noise)[place]), losses[place] + noise / 2)
    offsets = np.arange(len(losses)) - place
    near = np.argsort(np.abs(offsets), kind="stable")[1 : min(len(losses) // 2, _NEIGHBOURS) + 1]
    if not noise or len(near) < 2:
        return level
    fitted = np.polyfit(offsets[near], losses[near], 1)[1]
    return float(np.clip(fitted, level - noise / 2, level + noise))


def _spikes(losses: Floats, noise: float) -> Floats:
    """How far each report lies below the trend on both its sides, where noise cannot explain it."""
    if len(losses) < FEWEST_REPORTS:
        return np.zeros(len(losses))
    two_before, before, after, two_after = (np.roll(losses, shift) for shift in (2, 1, -1, -2))
    sides = [(before + after) / 2, 2 * before - two_before, 2 * after - two_after]
    depths = np.min(sides, 0) - losses
    depths[:2] = depths[-2:] = 0
    lone = (losses < before) & (losses < after) & (depths > _MOST_LUCK * noise)
    # A dip that is hardly deeper than its sides are steep is the curve's own optimum.
    steep = np.maximum(np.abs(before - two_before), np.abs(after - two_after))
    return np.where(lone & (depths > 2 * steep), sides[0] - losses, 0)
