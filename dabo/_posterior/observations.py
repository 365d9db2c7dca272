"""What a forecaster reads of a search. Values are losses: lower is better."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dabo._history.events import Config
from dabo._history.timeline import Curve, Timeline
from dabo._history.warping import Warping
from dabo._models.dapfn.history import Memory
from dabo.policy import Floats

CONTEXT = 48
"""The most curves that one decision reads, so that its cost levels off."""


@dataclass(frozen=True)
class Observations:
    """One row for each configuration. The first `len(curves)` have started."""

    configs: list[Config]
    encoded: NDArray[np.float32]
    curves: Floats
    lengths: NDArray[np.int64]
    times: Floats
    """Each point's share of a full trial."""
    ends: Floats
    """Each row's planned length, as such a share."""
    warping: Warping
    """What made losses of the values."""
    shifts: Floats
    """What was taken off each row's losses, for its seed or fold."""
    ends_only: bool = False
    """Whether to forecast the value at a target, and not the best value by then."""
    memory: Memory | None = None

    @classmethod
    def of(
        cls,
        configs: list[Config],
        encoded: NDArray[np.float32],
        ends: Sequence[int | None],
        curves: Sequence[Curve],
        timeline: Timeline,
        warping: Warping,
        shifts: Floats,
        ends_only: bool = False,
        memory: Memory | None = None,
    ) -> "Observations":
        """`ends` are in steps, and None for a full trial."""
        (values, lengths), full = zip(*curves, strict=True), timeline.length
        shares = np.array([min(end or full, full) for end in ends]) / full
        losses, times = warping.losses(np.array(values)), timeline.grid / full
        losses = np.maximum(losses - shifts[: len(losses), None], warping.lowest_loss)
        known = configs, encoded, losses, np.array(lengths), times, shares, warping, shifts
        return cls(*known, ends_only, memory)


def context_of(
    ranking: NDArray[np.int64],
    steps: NDArray[np.int64],
    waiting: NDArray[np.bool_],
    needed: list[int],
    rng: np.random.Generator,
) -> NDArray[np.int64]:
    """The started trials to read: the `needed`, the best, the furthest, and others in rotation."""
    if len(ranking) > CONTEXT:
        priority = rng.random(len(steps)) * (1 + waiting)
        priority[ranking[np.argsort(-steps[ranking], kind="stable")[: CONTEXT // 4]]] = 2
        priority[ranking[: CONTEXT // 3]] = 2
        priority[needed] = 3
        ranking = ranking[np.argpartition(-priority[ranking], CONTEXT)[:CONTEXT]]
    return np.sort(ranking)
