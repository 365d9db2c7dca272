"""Where to look, for reasons that a forecast from curves cannot know.

People put a range around what they expect to work, so: near its middle, and near the baseline.
A value that many trials share is a ceiling for their like, so: away from them.
"""

import math
from bisect import bisect_left

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import softmax

from dabo._acquisition.cost import Floats
from dabo._history.state import State
from dabo.policy import Policy

Encoded = NDArray[np.float32]
"""[configurations, columns], with the middle of the space at zero."""


def blind_choice(encoded: Encoded, state: State, policy: Policy, rng: np.random.Generator) -> int:
    """With nothing to forecast from: the most central of a few, and of fewer as more start."""
    started = len(state.trials) - state.having("new").sum()
    drawn = rng.permutation(len(encoded))[: math.ceil(policy.centre_draws / (1 + started))]
    return int(drawn[np.linalg.norm(encoded[drawn], axis=1).argmin()])


def untried_weights(untried: Encoded, trials: Encoded, state: State, policy: Policy) -> Floats:
    """Factors on the scores of untried configurations."""
    radii = np.linalg.norm(np.vstack([trials[state.ranking[0]], untried]), axis=1)
    centrality = ((radii[1:].mean() - radii) / (radii[1:].std() + 1e-6)).clip(-2, 2)
    # A leader far from the middle shows that the ranges were not put around the best.
    agreement = max(centrality[0], 0) / 2
    fading = 1 / (1 + np.count_nonzero(state.steps) / policy.centre_trials)
    exponents = policy.centre_pull * agreement * fading * (centrality[1:] - 1)
    if trust := baseline_trust(state, policy):
        distances = np.linalg.norm(untried - trials[state.settings["baseline"]], axis=1)
        nearness = (1 - distances / (np.median(distances) or 1)).clip(-1)
        exponents = exponents + policy.baseline_pull * trust * nearness
    return np.exp(exponents, dtype=float)


def plateau_weights(
    untried: Encoded, started: Encoded, tied: NDArray[np.bool_], policy: Policy
) -> Floats:
    """Factors on the scores of untried configurations, by the share of ties near each."""
    if not (push := policy.plateau_push * policy.plateau(int(tied.sum()))):
        return np.ones(len(untried))
    distances = cdist(untried, started, "sqeuclidean")
    nearness = softmax(-distances / (policy.plateau_reach * np.median(distances) or 1), axis=1)
    return np.exp(-push * (nearness @ tied), dtype=float)


def baseline_trust(state: State, policy: Policy) -> float:
    """From 1 down to 0, as trials start, and as they do better than the baseline did by then."""
    index, started = state.settings.get("baseline"), np.flatnonzero(state.steps).tolist()
    if index is None or len(started) > policy.baseline_trials:
        return 0
    baseline = state.trials[index]
    if baseline.fate not in (None, "finished"):
        return 0
    steps, values, ahead = baseline.steps, baseline.values, 0
    others = [other for other in started if other != index]
    for other in others if steps else []:
        at = min(bisect_left(steps, state.trials[other].step), len(steps) - 1)
        ahead += state.sign * (state.trials[other].reports[-1].value - values[at]) < 0
    agreement = max(0.0, 1 - 1.5 * ahead / (len(others) + 1))
    return agreement * (1 - len(others) / policy.baseline_trials)
