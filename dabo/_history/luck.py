"""How much of a report is luck, by the reports around it and by the trials near it."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import correlate1d
from scipy.spatial.distance import pdist, squareform

from dabo._history.trial import Trial
from dabo._history.warping import LARGEST_VALUE
from dabo._space.encoding import Encoder

Floats = NDArray[np.float64]

_WINDOW, FEWEST_REPORTS = 30, 6
_WEIGHTS = np.exp(-((np.arange(-8, 9) / 2) ** 2) / 2)
"""Of a report and those around it."""
_NEIGHBOURS = 10
_MOST_LUCK = 3
"""In deviations. A report that is better than that by more, and is no spike, has a real lead."""
_KERNEL_SHARPNESS, _STOPPED_NOISE = 5, 3
MOST_PULL = 2
"""Neighbours in the space move a trial by so many deviations of a report at most."""


def report_noise(losses: Floats, place: int) -> float:
    """The deviation of one report near `place`. It is 0 where the curve is smooth, or too short."""
    first = max(0, min(place - _WINDOW // 2, len(losses) - _WINDOW))
    near = losses[first : first + _WINDOW].clip(-LARGEST_VALUE, LARGEST_VALUE)
    if len(near) < 2 * FEWEST_REPORTS and (spikes := _spikes(near, 0)).any():
        # Among so few reports, one spike would pass for noise.
        rest = _deviation(near + spikes * (spikes == spikes.max()))
        if spikes.max() > 2 * _MOST_LUCK * rest:
            return rest
    return _deviation(near)


def _deviation(near: Floats) -> float:
    moves = np.sign(np.diff(near))
    if len(near) < FEWEST_REPORTS or np.count_nonzero(np.diff(moves[moves != 0])) < 2:
        return 0.0
    # Second differences cancel a trend, and have six times the variance of one report.
    # The cap keeps a spike, or the steep start, from counting as noise.
    bends = np.abs(np.diff(near, 2))
    cap = 3.5 * np.median(bends) or np.quantile(bends, 0.75)
    return math.sqrt(np.square(bends.clip(max=cap)).mean() / 6)


def without_luck(losses: Floats, noise: float) -> tuple[Floats, Floats]:
    """With no spikes, and what each report should have been. A smooth curve stays as it is."""
    plain = losses + (spikes := _spikes(losses, noise))
    sums, totals = (correlate1d(x, _WEIGHTS, mode="constant") for x in (plain, 0 * plain + 1))
    levels = plain + (sums / totals - plain).clip(0, _MOST_LUCK * noise)
    # A spike never stands for the reports beside it.
    return plain, np.where(spikes, np.maximum(np.roll(levels, 1), np.roll(levels, -1)), levels)


def pull_of_neighbours(trials: list[Trial], levels: Floats, noise: float) -> Floats:
    """How far a Gaussian process over the configurations moves each trial's level."""
    configs = [trial.sample for trial in trials]
    distances = squareform(pdist(Encoder(configs).encode(configs), "sqeuclidean"))
    levels = levels.clip(-LARGEST_VALUE, LARGEST_VALUE)
    tamed = levels.clip(max=np.median(levels) + 3 * (np.median(levels) - levels.min()))
    kernel = tamed.var() * np.exp(-_KERNEL_SHARPNESS * distances / (distances.mean() or 1))
    steps = np.array([trial.step for trial in trials])  # one that was cut short counts for less
    short = np.where([trial.fate == "finished" for trial in trials], 0, 1 - steps / steps.max())
    doubts = noise**2 + (_STOPPED_NOISE * short**2 + 1e-9) * tamed.var()
    fitted = tamed.mean() + kernel @ np.linalg.solve(kernel + np.diag(doubts), tamed - tamed.mean())
    return (fitted - levels).clip(-MOST_PULL * noise, MOST_PULL * noise)


def level_around(losses: Floats, place: int, noise: float) -> float:
    """Where a line through the other reports puts one that was chosen for being the best."""
    level = max(float(without_luck(losses, noise)[1][place]), losses[place] + noise / 2)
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
    padded = np.r_[losses[[0, 0]], losses, losses[[-1, -1]]]
    two_before, before, after, two_after = (padded[at:][: len(losses)] for at in (0, 1, 3, 4))
    sides = [(before + after) / 2, 2 * before - two_before, 2 * after - two_after]
    depths = np.min(sides, 0) - losses
    depths[:2] = 0  # many models are at their best so early
    lone = (losses < before) & (losses < after) & (depths > _MOST_LUCK * noise)
    # A dip that is hardly deeper than its sides are steep is the curve's own optimum.
    steep = np.maximum(np.abs(before - two_before), np.abs(after - two_after))
    return np.where(lone & (depths > 2 * steep), sides[0] - losses, 0)
