"""What a search may still spend of its budget: in steps, or in seconds of compute."""

import math

import numpy as np

from dabo._history.state import State
from dabo._history.trial import Trial

TIME_RESERVE = 1.2
"""Where time is short, this multiple of the time that a winner needs is held back."""


class Budget:
    """At one moment."""

    def __init__(self, state: State) -> None:
        settings = state.settings
        self.promised = np.flatnonzero(state.having("new") & (state.required | settings.start_all))
        """The trials that must still get their first report."""
        self.committed = state.spent + state.reserved
        self.unassigned = math.inf if settings.budget is None else settings.budget - self.committed
        """Steps that are neither spent nor handed out."""
        self.free_compute = math.inf
        """The same in seconds of compute, where those are the budget."""
        self.committed_share = self.committed / settings.budget if settings.budget else 1.0
        if settings.budget_seconds is not None:
            self.free_compute = settings.budget_seconds - state.compute - _reserved_compute(state)
            self.committed_share = 1 - self.free_compute / settings.budget_seconds
        out_of_time = settings.seconds_left is not None and settings.seconds_left <= 0
        if out_of_time or self.free_compute <= 0 or has_reached_goal(state):
            self.unassigned = 0
        held = len(self.promised) * max(state.stride, settings.grace_period or 0)
        self.free = self.unassigned - held
        """The unassigned steps, less those held back for promised trials."""
        on_the_clock = settings.seconds_left is not None and settings.samples is None
        self.must_spend = settings.has_budget or on_the_clock
        """Whether a budget ends the run, where otherwise the trials' chances do."""

    def steps_for(self, started: Trial) -> float:
        """The most that its next job may have."""
        each = started.step_compute
        return min(self.free, self.free_compute / each) if each else self.free


def has_reached_goal(state: State) -> bool:
    goal = state.settings.goal
    return goal is not None and any(state.sign * (best.value - goal) <= 0 for best in state.front)


def _reserved_compute(state: State) -> float:
    """What the jobs that are out should take. A trial with no report yet takes the mean."""
    usual = state.compute / (state.spent or 1)
    running = (state.trials[index] for index in np.flatnonzero(state.having("running")))
    return sum((trial.stop - trial.step) * (trial.step_compute or usual) for trial in running)
