"""Of the best few reports, the one that is expected to be worth most once luck is taken out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist, squareform

from dabo._history.luck import FEWEST_REPORTS, Floats, report_noise, without_luck
from dabo._history.trial import Trial
from dabo._space.encoding import Encoder

FINALISTS = 12
NEIGHBOURS = 32
_KERNEL_SHARPNESS, _STOPPED_NOISE = 5, 3
_MOST_SHIFT = 2
"""Neighbours in the space move a trial by so many deviations of a report at most."""


class Worth(NamedTuple):
    trial: int
    place: int
    """Among its reports."""
    level: float
    """The loss that it should have had there."""
    noise: float
    """The deviation of one report."""


def worths(
    trials: Sequence[Trial], sign: int, counting: dict[int, NDArray[np.bool_]], others: list[int]
) -> list[Worth]:
    """For each finalist, given which of its reports count. `others` are trials that did well."""
    curves = {index: sign * trials[index].curve for index in [*counting, *others]}
    finite = {index: np.isfinite(curve) for index, curve in curves.items()}
    noises = {}
    for index, counts in counting.items():
        if finite[index].sum() >= FEWEST_REPORTS:
            place = int(np.where(counts, curves[index], np.inf)[finite[index]].argmin())
            noises[index] = report_noise(curves[index][finite[index]], place)
    shared = float(np.sqrt(np.mean(np.square([*noises.values()] or 0))))

    found = []
    for index, counts in counting.items():
        # One curve says little of its noise, but a smooth one has none, whatever the others have.
        noise = shared if noises.get(index, 1) else 0.0
        levels = np.full(len(counts), np.inf)
        levels[finite[index]] = without_luck(curves[index][finite[index]], noise)
        place = int(np.where(counts, levels, np.inf).argmin())
        found.append(Worth(index, place, levels[place] + noise * (index not in noises), noise))
    if not shared or len(curves) < 3:
        return found
    rest = [index for index in curves if index not in counting]
    levels = np.array([each.level for each in found] + [np.nanmin(curves[i]) for i in rest])
    shifts = _from_neighbours([trials[index] for index in curves], levels, shared) - levels
    return [
        each._replace(level=each.level + np.clip(shift, *np.r_[-1, 1] * _MOST_SHIFT * each.noise))
        for each, shift in zip(found, shifts, strict=False)
    ]


def _from_neighbours(trials: list[Trial], levels: Floats, noise: float) -> Floats:
    """A Gaussian process over the configurations. A trial that was cut short counts for less."""
    configs = [trial.sample for trial in trials]
    distances = squareform(pdist(Encoder(configs).encode(configs), "sqeuclidean"))
    tamed = levels.clip(max=np.median(levels) + 3 * (np.median(levels) - levels.min()))
    kernel = tamed.var() * np.exp(-_KERNEL_SHARPNESS * distances / (distances.mean() or 1))
    steps = np.array([trial.step for trial in trials])
    short = np.where([trial.fate == "finished" for trial in trials], 0, 1 - steps / steps.max())
    doubts = noise**2 + (_STOPPED_NOISE * short**2 + 1e-9) * tamed.var()
    return tamed.mean() + kernel @ np.linalg.solve(kernel + np.diag(doubts), tamed - tamed.mean())
