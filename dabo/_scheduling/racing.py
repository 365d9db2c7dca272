"""Which configuration gets a further repeat: only one for which that may change the winner."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from dabo._history.state import State
from dabo._scheduling.budget import TIME_RESERVE, Budget
from dabo.policy import Floats

_LIKELY, _POSSIBLE, _REMOTE = 0.5, 0.15, 0.01
"""The chance to win that earns a repeat: during the search, after it, and to use a budget up."""
_CONTENDERS, _RESERVE_SHARE = 2, 0.4
"""The repeats of so many configurations are held back, within this share of a budget."""
_FIRST_SEARCH = 3
"""In full trials, what goes to the search before any repeat."""


class Repeat(NamedTuple):
    first: int
    """The configuration's first trial."""
    place: int
    reason: str
    urgent: bool
    """Any later, and there would be too little left to name a winner."""


def due_repeat(state: State, budget: Budget, searching: bool) -> Repeat | None:
    repeats = state.scoreboard.configurations
    if repeats.count == 1 or not len(repeats.firsts):
        return None
    firsts = [state.trials[index] for index in repeats.firsts.tolist()]
    lengths = np.array([trial.step for trial in firsts])
    missing, others = (repeats.members < 0).sum(1), repeats.members.shape[1] - 1
    left = budget.free / lengths
    if (seconds := state.settings.seconds_left) is not None:
        each = TIME_RESERVE * np.array([trial.seconds for trial in firsts])
        left = np.minimum(left, seconds / (each + state.settings.switch_seconds + 1e-9))
    computes = TIME_RESERVE * np.array([trial.compute for trial in firsts]) + 1e-9
    left = np.minimum(left, budget.free_compute / computes)
    affordable = missing <= left
    chances = np.where(affordable & (missing > 0), _chances(state, missing == 0, affordable), 0)
    chances[(repeats.firsts == state.settings.baseline) & affordable & (missing > 0)] = 2
    row = int(np.lexsort((repeats.means, -chances))[0])

    whole = (state.settings.budget or math.inf) / lengths[row]
    whole = min(whole, (state.settings.budget_seconds or math.inf) / computes[row])
    closing = left[row] < 1 + np.clip(_RESERVE_SHARE * whole, others, _CONTENDERS * others)
    repeated = state.further
    searched = state.charged[~repeated].sum() / lengths[row]
    # Early leaders are soon overtaken, so repeats wait, and never get ahead of the search.
    in_step = searched >= max(_FIRST_SEARCH, repeated.sum() + 1) or chances[row] > 1
    if closing or not searching:
        needed = _REMOTE if budget.must_spend else _POSSIBLE
    else:
        needed = _LIKELY if in_step else math.inf
    if chances[row] < needed:
        return None
    reason = f"it repeats {firsts[row].name}, " + (
        "the baseline" if chances[row] > 1 else "whose mean may be the best"
    )
    urgent = left[row] < missing[row] + 1 and missing.all()
    return Repeat(int(repeats.firsts[row]), int(repeats.members[row].argmin()), reason, urgent)


def _chances(state: State, settled: np.ndarray, affordable: np.ndarray) -> Floats:
    """That each mean is better than those of the `settled` that are as good in all else."""
    repeats, others = state.scoreboard.configurations, state.scoreboard.means.others
    covers = (others[None] <= others[:, None]).all(-1)

    def best_of(rivals: np.ndarray) -> Floats:
        return np.where(covers & rivals, repeats.means, np.inf).min(1)

    to_beat = best_of(settled)
    chances = ndtr((to_beat - repeats.means) / (repeats.deviations + 1e-300))
    return np.where(np.isinf(to_beat), repeats.means <= best_of(affordable), chances)
