"""Where in the space trials fail by themselves, as they do from lack of memory."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, softmax

from dabo._history.state import State

_LATEST = 256
_MOST_PAIRED = 10
"""With more columns than this, each is tried only by itself."""
_BY_CHANCE = 0.7
"""The prior probability that failures have nothing to do with the configuration."""
_BEYOND, _WITHIN, _ANYWHERE = (4, 0.2), (0.5, 4), (1, 1)
"""Beta priors of the failure rate: beyond a limit, within it, and where there is none."""


def likely_to_fail(
    state: State, rows: NDArray[np.float32], untried: NDArray[np.float32]
) -> NDArray[np.bool_]:
    """Which of the `untried` rows to pass over. Never all of them."""
    failed = np.zeros(len(state.trials), bool)
    failed[list(state.failed_by_themselves)] = True
    known = np.flatnonzero(failed | (state.steps > 0))[-_LATEST:]
    if not failed[known].any() or failed[known].all():
        return np.zeros(len(untried), bool)
    risky = beyond_limit(rows[known], failed[known], untried) > 0.5
    return risky & ~risky.all()


def beyond_limit(
    tried: NDArray[np.float32], failed: NDArray[np.bool_], untried: NDArray[np.float32]
) -> NDArray[np.float64]:
    """Each untried row's posterior probability of lying beyond a limit at which trials fail.

    A limit is a threshold on one column, or on the sum or difference of two: batch size times
    width, say. Every limit is weighed by its marginal likelihood, against failures by chance.
    """
    directions, priors = _directions(tried.shape[1])
    along = tried @ directions  # [trials, directions]
    order = np.argsort(-along, axis=0)
    along = np.take_along_axis(along, order, 0)
    # A limit lies in a gap between two neighbours, anywhere in it with equal probability.
    gaps = along[:-1] - along[1:]
    beyond, failures = np.arange(1, len(tried))[:, None], failed[order].cumsum(0)[:-1]
    evidence = _evidence(failures, beyond, _BEYOND)
    evidence += _evidence(failed.sum() - failures, len(tried) - beyond, _WITHIN)
    with np.errstate(divide="ignore"):
        evidence += np.log((1 - _BY_CHANCE) * priors * gaps / (gaps.sum(0) + 1e-9))
    by_chance = np.log(_BY_CHANCE) + _evidence(failed.sum(), len(tried), _ANYWHERE)
    weights = softmax(np.r_[evidence.ravel(), by_chance])[:-1].reshape(gaps.shape)
    passed = np.vstack([np.zeros(len(priors)), weights[::-1].cumsum(0)])
    projected = untried @ directions
    return sum(
        np.interp(projected[:, k], along[::-1, k], passed[:, k]) for k in range(len(priors))
    ) + np.zeros(len(untried))


def _evidence(
    failures: NDArray[np.int64], trials: NDArray[np.int64] | int, prior: tuple[float, float]
) -> NDArray[np.float64]:
    return betaln(prior[0] + failures, prior[1] + trials - failures) - betaln(*prior)


def _directions(columns: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """[columns, directions], and each one's prior. Single columns share half of it."""
    single = np.vstack([axes := np.eye(columns), -axes])
    paired = combinations(single, 2) if columns <= _MOST_PAIRED else ()
    pairs = [first + second for first, second in paired if (first + second).any()]
    priors = np.r_[np.full(len(single), 1 / len(single)), [1 / len(pairs) for _ in pairs]]
    return np.vstack([single, *pairs]).T, priors / priors.sum()
