"""A trial's results as points of a front. With one objective, a front has one point."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dabo._history import luck
from dabo._history.settings import SearchSettings
from dabo._history.trial import Trial

_FIELDS = [("trials", int), ("places", int), ("told", int), ("losses", float), ("levels", float)]
_SETTLING_REPORTS = 3
"""So many later reports may still show that a result was luck, or that it broke a constraint."""


class Points(np.recarray):
    trials: NDArray[np.int64]
    places: NDArray[np.int64]
    """Among the trial's reports, as `told` is among the search's."""
    losses: luck.Floats
    """With no spikes, and `levels` with no luck at all."""
    others: luck.Floats
    """[points, further objectives]"""

    if TYPE_CHECKING:

        def __getitem__(self, which: Any) -> "Points": ...


def joined(parts: Iterable[Points], objectives: int) -> Points:
    kind = np.dtype([*_FIELDS, ("others", float, (objectives,))])
    return np.concatenate([np.zeros(0, kind), *parts], dtype=kind).view(Points)


def undominated(points: Points, by: str = "levels") -> Points:
    """The best first. Of equal ones, only that which was told first."""
    others = points.others
    left, kept = np.lexsort((points.told, *others.T[::-1], points[by])), []
    while len(left):
        kept.append(left[0])
        left = left[(others[left] < others[left[0]]).any(1)]
    return points[kept]


class Results:
    """Of a trial that has a report which counts. Deleting a checkpoint changes only `points`."""

    def __init__(self, index: int, trial: Trial, settings: SearchSettings) -> None:
        places = np.flatnonzero(finite := np.isfinite(trial.curve))
        counts, curve = trial.counting(settings.score)[finite], settings.sign * trial.curve[finite]
        noise = luck.report_noise(curve, int(np.where(counts, curve, np.inf).argmin()))
        self.noise = noise if len(curve) >= luck.FEWEST_REPORTS else None
        judged = luck.without_luck(curve, noise) if settings.discounts_luck else (curve, curve)
        told, others = np.array(trial.told)[finite], trial.objective_losses[finite]
        columns, kind = (
            [0 * places + index, places, told, *judged, others],
            joined([], others.shape[1]),
        )
        every = np.rec.fromarrays(columns, dtype=kind.dtype).view(Points)
        self.best = undominated(every[counts])[:1]
        self._intact = every[counts & ~trial.discarded[finite]]
        self.points = undominated(self._intact)
        """Those that can still be shipped, and that none of its others beats."""
        self._unsettled = len(trial.reports) - _SETTLING_REPORTS
        if len(self.points) and self.points.levels[0] < self.best.levels[0] + noise:
            self.points.levels[0] = self.best.levels[0]  # it is as good as a deleted best

    @cached_property
    def fallbacks(self) -> Points:
        """Its `points`, if the latest of them should fall."""
        falling = self.points.places[self.points.places >= self._unsettled]
        return undominated(self._intact[~np.isin(self._intact.places, falling)])
