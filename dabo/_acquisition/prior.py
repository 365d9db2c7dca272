"""The prior over configurations: where to look, for reasons that no curve shows.

People put their ranges around what they expect to work, and a baseline is something that did.
Each is an *anchor* that draws the search, less and less as trials start.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dabo._history.state import State
from dabo.policy import Floats, Policy

Encoded = NDArray[np.float32]
"""[configurations, columns], with the middle of the space at zero."""
Hints = NDArray[np.float32]
"""[earlier runs, configurations]: where each run puts each configuration. Lower is better."""
Anchor = tuple[Encoded | float, float]
"""A point, and its pull."""

_FIRST_DRAWS = 64


def blind_choice(
    encoded: Encoded, started: int, policy: Policy, rng: np.random.Generator, hints: Hints
) -> int:
    """With nothing to forecast from: the most central of a few, and of fewer as more start.

    The `hints` choose every second one, but not the first. With nothing to compare it with, that
    one may run to its end, however wrong they are.
    """
    if len(hints) and started % 2:
        return hinted_choice(encoded, policy, hints)
    draws = math.ceil(_FIRST_DRAWS / (1 + started)) if policy.centre_pull else 1
    drawn = rng.permutation(len(encoded))[:draws]
    return int(drawn[np.linalg.norm(encoded[drawn], axis=1).argmin()])


def hinted_choice(encoded: Encoded, policy: Policy, hints: Hints) -> int:
    remoteness = policy.centre_pull * np.linalg.norm(encoded, axis=1)
    return int((hints.mean(0) + remoteness).argmin())


def prior_weights(
    untried: Encoded, started: int, policy: Policy, anchors: Sequence[Anchor] = ()
) -> Floats:
    """Factors on the scores of untried configurations, from the middle and any other `anchors`."""
    exponents = np.zeros(len(untried))
    for point, pull in [(0, policy.centre_pull), *anchors]:
        distances = np.linalg.norm(untried - point, axis=1)
        nearness = (distances.mean() - distances) / (distances.std() + 1e-6)
        exponents += pull * (nearness.clip(-2, 2) - 1)
    return np.exp(exponents / (1 + started / policy.prior_trials))


def baseline_trust(state: State) -> float:
    """From 1 down to 0, as trials do better than the baseline did by the same step."""
    if (index := state.settings.baseline) is None:
        return 0
    baseline = state.trials[index]
    if baseline.fate not in (None, "finished"):
        return 0
    steps, values, ahead = baseline.steps, baseline.values, 0
    others = [other for other in np.flatnonzero(state.steps).tolist() if other != index]
    for other in others if steps else []:
        at = min(bisect_left(steps, state.trials[other].step), len(steps) - 1)
        ahead += state.sign * (state.trials[other].reports[-1].value - values[at]) < 0
    return max(0.0, 1 - 1.5 * ahead / (len(others) + 1))
