"""What a search may still spend, in steps and in seconds."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dabo._history.events import Trial
from dabo._history.state import State


class Timing(NamedTuple):
    """Measured by whoever runs the trials. `Study` describes each."""

    seconds_left: float | None = None
    switch_seconds: float = 0.0
    report_seconds: float = 0.0


@dataclass(frozen=True)
class Limits:
    """A search's settings at one moment."""

    max_t: int | None
    budget: int | None
    grace_period: int
    start_all: bool
    unproposed: float
    """How many more configurations the space may supply: often none, or infinitely many."""
    spend_seconds: bool
    thoroughness: float
    # It changes with every report, and is no reason by itself to forecast again.
    timing: Timing = field(compare=False)

    @classmethod
    def of(cls, state: State, unproposed: float, timing: Timing) -> "Limits":
        setting = state.settings.get
        return cls(
            setting("max_t"),
            setting("budget"),
            setting("grace_period") or 0,
            setting("start_all", False),
            min(unproposed, setting("undrawn", math.inf)) if setting("proposing", True) else 0,
            setting("spend_seconds", True),
            setting("thoroughness", 1),
            timing,
        )

    @property
    def on_the_clock(self) -> bool:
        return self.timing.seconds_left is not None

    @property
    def must_spend(self) -> bool:
        """Whether a budget ends the run, where otherwise the trials' chances do."""
        return self.budget is not None or (self.spend_seconds and self.on_the_clock)

    def promised(self, state: State) -> NDArray[np.int64]:
        """The trials that must still get their first report."""
        return np.flatnonzero(state.having("new") & (state.required | self.start_all))

    def unassigned(self, state: State) -> float:
        """Steps of the budget that are neither spent nor handed out."""
        if self.timing.seconds_left is not None and self.timing.seconds_left <= 0:
            return 0
        return math.inf if self.budget is None else self.budget - state.spent - state.reserved

    def free(self, state: State) -> float:
        """Unassigned steps, less those held back for promised trials."""
        held = len(self.promised(state)) * max(state.stride, self.grace_period)
        return self.unassigned(state) - held

    def affordable_steps(
        self, spent: int, step_seconds: NDArray[np.float64] | None
    ) -> float | NDArray[np.float64]:
        """How much further a trial could get if it had all that is left."""
        steps = math.inf if self.budget is None else self.budget - spent
        if self.timing.seconds_left is None or step_seconds is None:
            return steps
        return np.minimum(steps, np.floor(self.timing.seconds_left / step_seconds))


def step_seconds(
    trials: list[Trial], configs: NDArray[np.float32], ridge: float
) -> NDArray[np.float64] | None:
    """The time of a step for each row of `configs`, whose first rows are `trials`.

    Measured where a trial has run, regressed where it has not, and None with no timings.
    """
    timed = [row for row, trial in enumerate(trials) if trial.seconds > 0]
    if not timed:
        return None
    measured = np.log([trials[row].seconds / trials[row].timed_steps for row in timed])
    centred = configs - configs[timed].mean(0)
    known = centred[timed].astype(np.float64)
    penalty = ridge * np.eye(known.shape[1])
    slopes = np.linalg.solve(known.T @ known + penalty, known.T @ (measured - measured.mean()))
    logs = (measured.mean() + centred @ slopes).clip(measured.min(), measured.max())
    logs[timed] = measured
    return np.exp(logs)
