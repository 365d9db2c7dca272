"""What a search may still spend, in steps and in seconds."""

import math

import numpy as np
from numpy.typing import NDArray

from dabo._history.state import State
from dabo._history.trial import Trial
from dabo.policy import Floats, Policy

_MOST_SAMPLES = 256
"""More samples than this make a search with no budget no longer."""
_RIDGE = 0.1
_FIRST_LOOKS = 0.5
"""However short its trials, a search may give this share of its samples a report."""
TIME_RESERVE = 1.2
"""Under a time budget, this multiple of the time that a winner needs is held back."""


class Budget:
    """At one moment."""

    def __init__(self, state: State) -> None:
        self._state, settings = state, state.settings
        self.promised = np.flatnonzero(state.having("new") & (state.required | settings.start_all))
        """The trials that must still get their first report."""
        self.committed = state.spent + state.reserved
        self.unassigned = math.inf if settings.budget is None else settings.budget - self.committed
        """Steps that are neither spent nor handed out."""
        out_of_time = settings.seconds_left is not None and settings.seconds_left <= 0
        if out_of_time or has_reached_goal(state):
            self.unassigned = 0
        held = len(self.promised) * max(state.stride, settings.grace_period or 0)
        self.free = self.unassigned - held
        """Those less the steps held back for promised trials."""
        on_the_clock = settings.seconds_left is not None and settings.samples is None
        self.must_spend = settings.budget is not None or on_the_clock
        """Whether a budget ends the run, where otherwise the trials' chances do."""

    def allowance(self, policy: Policy, length: int, unproposed: float, times: float = 1) -> float:
        """With no budget, the full trials that are left of so many `times` the allowance.

        Trials that ended with no feasible value could never have won, and use none of it. Nor do
        further repeats.
        """
        state, settings = self._state, self._state.settings
        samples = min(settings.samples or len(state.trials) + unproposed, _MOST_SAMPLES)
        barren = state.having("killed", "diverged", "finished") & np.isinf(state.feasible_losses)
        used = (self.committed - state.charged[barren | state.further].sum()) / length
        whole = policy.effort + policy.patience * math.sqrt(samples)
        whole = max(whole, _FIRST_LOOKS * samples * state.stride / length)
        whole *= 1 + len(settings.objectives)
        return float(times * settings.thoroughness * whole - used)


def has_reached_goal(state: State) -> bool:
    goal = state.settings.goal
    return goal is not None and any(state.sign * (best.value - goal) <= 0 for best in state.front)


def step_seconds(trials: list[Trial], configs: NDArray[np.float32]) -> Floats | None:
    """The time of a step for each row of `configs`, whose first rows are `trials`.

    Measured where a trial has run, regressed where it has not, and None with no timings.
    """
    timed = [row for row, trial in enumerate(trials) if trial.seconds > 0]
    if not timed:
        return None
    measured = np.log([trials[row].seconds / trials[row].timed_steps for row in timed])
    centred = configs - configs[timed].mean(0)
    known = centred[timed].astype(np.float64)
    penalty = _RIDGE * np.eye(known.shape[1])
    slopes = np.linalg.solve(known.T @ known + penalty, known.T @ (measured - measured.mean()))
    logs = (measured.mean() + centred @ slopes).clip(measured.min(), measured.max())
    logs[timed] = measured
    return np.exp(logs)
