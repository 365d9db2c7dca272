"""How long a search with no budget goes on: for a share of what ASHA would spend on its samples."""

import math

import numpy as np

from dabo._history.state import State
from dabo.policy import Policy

_REDUCTION = 4
"""The default of Ray's ASHA."""
_FEWEST_TRIALS = 3
_MOST_BARREN = 3
"""In allowances, what may go to trials with no feasible value before that counts too."""
_MANY_SAMPLES = 256
"""Beyond so many, the samples count by their square root. Endless ones count as so many."""


def asha_steps(samples: float, length: float, first_rung: int = 1) -> float:
    """The mean steps of Ray's default ASHA, on trials whose order mostly holds.

    A rung passes a quarter of its trials, and more while it has seen few. However many rungs there
    are, about the cube root of the samples pass them all.
    """
    lucky, steps = samples ** (1 / 3), 0.0
    reached, rung, share = 0.0, float(first_rung), 1.0
    while reached < length:
        steps += (min(rung, length) - reached) * (share * samples + (1 - share) * lucky)
        reached, rung, share = rung, rung * _REDUCTION, share / _REDUCTION
    return steps


def allowance(state: State, policy: Policy, typical: float, unproposed: float) -> float:
    """The steps that the whole search may spend, if a `typical` trial has so many."""
    settings = state.settings
    samples = settings.samples or state.configurations + unproposed
    if samples > _MANY_SAMPLES:
        samples = _MANY_SAMPLES if math.isinf(samples) else math.sqrt(_MANY_SAMPLES * samples)
    ashas = asha_steps(samples, typical, max(state.stride, settings.grace_period or 0))
    steps = max(policy.patience * ashas, _FEWEST_TRIALS * typical)
    return settings.thoroughness * (1 + len(settings.objectives)) * steps


def exempt_steps(state: State, allowed: float) -> float:
    """Those in earlier spaces, of further repeats, and of ended trials with nothing feasible."""
    since, charged = state.space_set_at, state.charged
    charged[: since.trials] = 0
    barren = state.having("killed", "diverged", "finished") & np.isinf(state.feasible_losses)
    wasted = charged[barren & ~state.further].sum()
    return float(since.spent + charged[state.further].sum() + min(wasted, _MOST_BARREN * allowed))
