"""When a trial's own reports end it, or the search, with no forecast."""

import math

import numpy as np

from dabo._history.events import Fate
from dabo._history.state import State
from dabo._history.timeline import SHORTEST_GUESS, timeline_of
from dabo._history.trial import Trial
from dabo.policy import Policy

REPORTS_BEFORE_KILL = 3
"""A trial that could wait is not given up with fewer."""
ENDLESS_REPORTS = 1000
"""With no `max_t`, a trial this long is taken to have no end of its own."""
_MOST_SILENT_ENDS, _MOST_UNMEASURED = 30, 10
_NEVER_FINITE = "it diverged: it never reported a finite value"
_WAIT_RATIO = 2
"""A trial may lack a finite value this many times as long as any other did..."""
_WAIT_SHARE = 0.25
"""...or, while no trial has had one, for at least this share of a full trial."""


def ending(state: State, trial: Trial, step: int, policy: Policy) -> tuple[Fate, str] | None:
    """Its fate and the reason, if it has come to one by its reports or by `step`."""
    if trial.diverged_at is not None:
        return "diverged", f"it diverged: its value was {trial.reports[-1].value}"
    if max(step, trial.step) >= (trial.length or state.settings.max_t or math.inf):
        return completion(trial, "it reached max_t")
    if trial.first_value_at is None:
        return ("diverged", _NEVER_FINITE) if _has_waited_enough(state, trial) else None
    if _is_endless(state, trial) and _has_stalled(state, trial, policy):
        return "finished", "it has no end of its own, and no longer improves"
    return None


def futility(state: State) -> str | None:
    """Why the search must end, if its trials are of no use and no budget would stop it."""
    settings = state.settings
    if settings.samples is None and state.silent_ends >= _MOST_SILENT_ENDS:
        return f"{_MOST_SILENT_ENDS} trials in a row ended before their first report"
    if not settings.has_budget and state.having("finished").sum() >= _MOST_UNMEASURED:
        for name in state.tracked:
            if not any(name in trial.metrics for trial in state.trials):
                return f"{_MOST_UNMEASURED} trials have finished, and none has reported {name!r}"
    return None


def completion(trial: Trial, reason: str) -> tuple[Fate, str]:
    """The fate of a trial that has come to its end for this `reason`."""
    never_finite = trial.reports and trial.first_value_at is None
    return ("diverged", _NEVER_FINITE) if never_finite else ("finished", reason)


def _has_waited_enough(state: State, trial: Trial) -> bool:
    steps: float = _WAIT_RATIO * state.longest_wait
    if not steps:
        # With no trial to go by, successive ones wait 1, 2, 1, 4, 1, 2, 1, 8... times as long.
        turn = int(state.having("diverged").sum()) + 1
        length = state.settings.max_t or SHORTEST_GUESS * state.stride
        steps = (turn & -turn) * _WAIT_SHARE * length
    steps = max(steps, state.settings.grace_period or 0)
    return trial.step > steps and len(trial.reports) >= REPORTS_BEFORE_KILL


def _is_endless(state: State, trial: Trial) -> bool:
    if state.settings.max_t or len(trial.reports) < ENDLESS_REPORTS or trial.status != "paused":
        return False
    timeline = timeline_of(state)
    return bool(trial.charged) and (not timeline.known or trial.step >= timeline.length)


def _has_stalled(state: State, trial: Trial, policy: Policy) -> bool:
    """Whether its last doubling gained next to nothing.

    The forecast cannot tell: on an ever longer grid, what is left of a curve is its plateau.
    """
    losses = state.warping.losses(trial.values)[np.isfinite(trial.values)]
    halfway, best = losses[: (len(losses) + 1) // 2].min(), losses.min()
    return bool(halfway - best <= policy.least_gain * (losses[0] - best))
