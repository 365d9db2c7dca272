"""A front is the best result under every cap on the other objectives. These caps stand for all."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.stats import qmc

from dabo._history.points import Points
from dabo._posterior.metric_outlook import MetricOutlook
from dabo.policy import Floats

_CAPS_AN_OBJECTIVE = 10
_MOST_CORNERS = 10


class Caps:
    """Some are spread over the objectives' quantiles, and some lie just inside the front."""

    def __init__(self, outlooks: Sequence[MetricOutlook], front: Points) -> None:
        self._outlooks = outlooks
        points = np.zeros((len(front.losses), len(outlooks)))
        levels = _quantile_levels(len(outlooks))
        spread = np.full(levels.shape, np.inf)
        for column, outlook in enumerate(outlooks):
            points[:, column] = outlook.warping.losses(
                outlook.warping.sign * front.others[:, column]
            )
            if len(outlook.typical):
                spread[:-1, column] = np.quantile(
                    outlook.typical, levels[:-1, column], method="lower"
                )
        shown = np.unique(np.linspace(0, len(points) - 1, min(len(points), _MOST_CORNERS)).round())
        corners = points[shown.astype(int)]
        # Each corner asks for a gain in one objective, at no loss in the others.
        inward = np.arange(len(corners))[:, None] % len(outlooks) == np.arange(len(outlooks))
        self._limits = np.vstack([spread, corners - inward * 1e-9 * (1 + np.abs(corners))])
        within = np.asarray((points[None] <= self._limits[:, None]).all(-1))
        self.rivals = np.where(within.any(1), within.argmax(1), -1)
        """For each cap, the best point of the front under it, or -1."""

    def limits(self, cap: int) -> list[float | None]:
        """In each objective's own units. None where there is none."""
        pairs = zip(self._outlooks, self._limits[cap].tolist(), strict=True)
        return [None if loss == np.inf else float(own.warping.values(loss)) for own, loss in pairs]

    def chances(self, targets: Floats) -> Floats:
        """[rows, caps]: of lying under each."""
        pairs = zip(self._outlooks, self._limits.T, strict=True)
        return np.prod([outlook.chances(targets, limits) for outlook, limits in pairs], 0)


@cache
def _quantile_levels(objectives: int) -> Floats:
    """[caps, objectives]. Each cap admits a share of the space that is about uniform."""
    count = _CAPS_AN_OBJECTIVE * objectives
    if objectives == 1:
        return np.arange(1, count + 1)[:, None] / count
    return qmc.Halton(objectives, scramble=False).random(count + 1)[1:] ** (1 / objectives)
