"""The jobs that trials are owed whatever their forecast."""

import math

import numpy as np

from dabo._history.state import State
from dabo._history.timeline import timeline_of
from dabo._scheduling.budget import Budget


def owed_to(state: State, index: int) -> str | None:
    """Why a trial must go on, if it must."""
    trial, settings = state.trials[index], state.settings
    if index == settings.baseline:
        return "it is the baseline, which is trained to its end"
    if trial.requested:
        return "it is to be tried again"
    if trial.first not in (None, index):
        return "it is a further repeat, which is trained to its end"
    if not trial.reports:
        return "it must get one report"
    if trial.first_value_at is None:
        return "it has reported no finite value yet"
    if trial.charged and trial.step < (settings.grace_period or 0):
        return "it is within its grace period"
    if settings.max_t is None and trial.step >= timeline_of(state).length:
        return "it is as long as the trials that have ended, and may be about to end"
    return None


def first_owed(state: State, budget: Budget) -> tuple[int, str] | None:
    """The idle trial that is owed a job before any other, and why."""
    idle, steps, settings = state.having("new", "paused"), state.steps, state.settings
    first = [i for i in np.flatnonzero(idle & state.required).tolist() if state.trials[i].requested]
    if settings.baseline is not None and idle[settings.baseline]:
        first.append(settings.baseline)
    first += np.flatnonzero(idle & state.further).tolist()
    unusual = (steps < (settings.grace_period or 0)) | (steps >= timeline_of(state).length)
    paused = np.flatnonzero(idle & (steps > 0) & (unusual | np.isinf(state.losses)))
    for index in [*first, *budget.promised[:1].tolist(), *paused.tolist()]:
        if reason := owed_to(state, index):
            return index, reason
    return None


def steps_to_a_result(state: State) -> float:
    """Where only finished trials count: the fewest more that one of the running trials needs."""
    if not (state.must_finish and (length := state.settings.max_t)):
        return math.inf
    repeats, lengths = state.scoreboard.configurations.count, state.lengths(length)
    running = np.flatnonzero(state.having("running"))
    return min((repeats * lengths[i] - state.trials[i].stop for i in running), default=math.inf)
