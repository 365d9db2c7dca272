"""The few steps at which the forecaster looks at a curve, however long the trial."""

import numpy as np
from numpy.typing import NDArray

MAX_POINTS = 50
MAX_RESOLUTION = 256
"""No point of the grid comes earlier than one part in this many of a full trial."""
EARLIER_TIMES = (np.arange(1, 17) / 16) ** 2
"""The shares of its own full trial at which an earlier run's curve is kept..."""
MOST_EARLIER_TRIALS = 96
"""...and how many of its curves are."""


def step_grid(max_t: int, stride: int = 1) -> NDArray[np.int64]:
    """Rising steps that end at `max_t`: every report of a short trial, else densest early."""
    reports = -(-max_t // stride)
    points = min(reports, MAX_POINTS)
    evenness = points / min(reports, MAX_RESOLUTION)
    share = np.arange(1, points + 1) / points
    chosen = np.rint(reports * (evenness * share + (1 - evenness) * share**2)).astype(np.int64)
    return np.minimum(chosen * stride, max_t)
