"""What every reader returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from dabo.logs import sizes

Status = Literal["finished", "stopped", "failed", "running"]


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    config: dict[str, Any]
    steps: np.ndarray
    """Rising, and as logged: they may start at 0, or be fractions of an epoch."""
    values: np.ndarray
    """NaN where the log has NaN or infinity. Empty only for a run that failed at once."""
    seconds: np.ndarray | None = None
    """What each report took since the one before."""
    status: Status | None = None
    planned: float | None = None
    """The step at which it is to end, where the log or its settings say so."""
    reason: str = ""
    """Why it was stopped, where the source says."""
    may_drop: bool = False
    """It has a planned end, and the log shows that its learning rate has yet to decay."""
    others: Mapping[str, np.ndarray] | None = None
    """At each step, the `Declared` objectives and constrained metrics, and a few other metrics."""

    @property
    def diverged(self) -> bool:
        return bool(np.isnan(self.values).any())

    def reports_at(self, steps: np.ndarray) -> np.ndarray:
        """The index of its latest report at each of `steps`, for as far as it goes."""
        if not len(self.steps):
            return np.zeros(0, dtype=int)
        reached = steps[: np.searchsorted(steps, self.steps[-1]) + 1]
        return np.maximum(np.searchsorted(self.steps, reached, side="right") - 1, 0)


@dataclass(frozen=True, eq=False)
class Declared:
    """What a tuner's own storage says about the search that made its runs."""

    space: dict[str, Any] | None = None
    """As `Space.to_json` stores it."""
    objectives: Mapping[str, str] = field(default_factory=dict)
    """The mode of each, the main metric among them."""
    constraints: tuple[str, ...] = ()
    score: Literal["best", "last"] = "best"
    """With "last", a run is worth its last value, and only if it has finished."""

    @property
    def metrics(self) -> list[str]:
        return [*self.objectives, *(text.rpartition(" <=")[0] for text in self.constraints)]


@dataclass(frozen=True, eq=False)
class Runs:
    source: str
    metric: str
    mode: str
    step: str
    """The name of what `Run.steps` counts."""
    runs: list[Run]
    notes: list[str]
    """What was assumed or left out, in sentences for the user."""
    declared: Declared = Declared()
    arguments: Mapping[str, Any] | None = None
    """Those with which `read_runs` reads it again."""

    def aligned(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """One axis of steps, and each run's values on it. A short run has a short curve.

        The axis is that of the run that went furthest. A run that reported at other steps shows
        its latest value, or its first one at steps before that.
        """
        started = (run.steps for run in self.runs if len(run.steps))
        steps = max(started, key=lambda own: (own[-1], len(own)))
        ends = [run.steps[-1] for run in self.runs if len(run.steps)]
        sizes.check(self.source, cells=int(np.searchsorted(steps, ends).sum()))
        return steps, [run.values[run.reports_at(steps)] for run in self.runs]
