"""How much of a report is luck, by the reports around it. Values are finite losses."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import correlate1d

Floats = NDArray[np.float64]

_WINDOW, _FEWEST = 30, 6
_REACH, _WIDTH = 4, 2.0
"""So many reports on each side count, with Gaussian weights of this width."""
_MOST_LUCK, _LUCK_SHARE = 3.0, 0.8
"""A report is moved by this share of its gap to its neighbours, of so many deviations at most."""


def report_noise(losses: Floats, place: int) -> float:
    """The deviation of one report near `place`. It is 0 where the curve is smooth, or too short."""
    first = max(0, min(place - _WINDOW // 2, len(losses) - _WINDOW))
    near = losses[first : first + _WINDOW]
    moves = np.sign(np.diff(near))
    if len(near) < _FEWEST or np.count_nonzero(np.diff(moves[moves != 0])) < 2:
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
    luck = (_from_neighbours(levels) - levels).clip(-_MOST_LUCK * noise, _MOST_LUCK * noise)
    return levels + _LUCK_SHARE * luck


def _spikes(losses: Floats, noise: float) -> Floats:
    """How far each report lies below the trend on both its sides, where noise cannot explain it."""
    if len(losses) < _FEWEST:
        return np.zeros(len(losses))
    two_before, before, after, two_after = (np.roll(losses, shift) for shift in (2, 1, -1, -2))
    sides = [(before + after) / 2, 2 * before - two_before, 2 * after - two_after]
    depths = np.min(sides, 0) - losses
    depths[:2] = depths[-2:] = 0
    lone = (losses < before) & (losses < after) & (depths > _MOST_LUCK * noise)
    # A dip that is hardly deeper than its sides are steep is the curve's own optimum.
    steep = np.maximum(np.abs(before - two_before), np.abs(after - two_after))
    return np.where(lone & (depths > 2 * steep), sides[0] - losses, 0)


def _from_neighbours(losses: Floats) -> Floats:
    """Each report as a local straight line through the others puts it."""
    offsets = np.arange(-_REACH, _REACH + 1)
    weights = np.exp(-((offsets / _WIDTH) ** 2) / 2) * (offsets != 0)

    def moment(values: Floats, power: int) -> Floats:
        return correlate1d(values, weights * offsets**power, mode="constant")

    total, lean, width = (moment(np.ones(len(losses)), power) for power in range(3))
    level, slope = moment(losses, 0), moment(losses, 1)
    return (width * level - lean * slope) / (width * total - lean**2)
