"""The probability that a key's optimum lies beyond an end of its range.

A trial's score is modelled as a sum of one bowl for each key, plus noise. Gibbs sampling over each
bowl's place, shape and depth weighs a trend against what the other keys could explain.
"""

from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from dabo.policy import Floats
from dabo.record import Record, TrialRecord

_INSIDE, _OUTSIDE = np.linspace(0.05, 0.95, 10), np.array([0.15, 0.5, 1.5])
_OPTIMA = np.r_[-_OUTSIDE, _INSIDE, 1 + _OUTSIDE]
"""On a range that is laid on [0, 1]."""
_DEPTHS = np.array([0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 1, 1.15, 1.4, 2])
"""A bowl's standard deviation over the trials, where that of their scores is 1."""
_PRIORS = {False: (0.25, 0.5), True: (0.3, 0.02)}
"""That the optimum is outside, and that the key has no effect: for any key, and a learning rate."""
_MISFIT = 0.02
_MOST_EVIDENCE = 25
"""The model is rough, so more trials than this sharpen the fit but add no certainty."""
_CHAINS, _WARMING, _DRAWS = 12, 9, 6
_RANK_WEIGHT = 0.4
_MOST_STEPS = 64


def scores_of(record: Record, trials: Sequence[TrialRecord]) -> Floats:
    """Standardised, and lower is better. A failed or infeasible trial is worse than any other.

    Two trials are compared at the last step that both have reached, or by their ends. With
    `repeat`, `trials` are the first of their configurations.
    """
    steps = np.unique([trial.step for trial in trials])
    steps = steps[np.unique(np.linspace(0, len(steps) - 1, _MOST_STEPS).astype(int))]
    ends = np.searchsorted(steps, [trial.step for trial in trials], "right") - 1
    warping, offsets = record.warping, record.sign * record.offsets
    table = np.full((len(trials), len(steps)), np.nan)
    for row, trial in zip(table, trials, strict=True):
        if len(trial.excesses) < len(trial.reports):
            values = trial.curve - (0 if trial.first is None else offsets[trial.first])
            losses = warping.losses(np.where(np.isfinite(values), values, np.nan))
            losses = losses if record.ends_only else np.fmin.accumulate(losses)
            row[:] = losses[(np.searchsorted(trial.steps, steps, "right") - 1).clip(0)]
    finished = np.array([trial.fate == "finished" for trial in trials])
    shared = np.where(np.outer(finished, finished), len(steps) - 1, np.minimum.outer(ends, ends))
    own, broken = np.take_along_axis(table, shared, 1), np.isnan(table[:, -1])
    known = np.isfinite(gaps := own - own.T) & ~broken & ~broken[:, None]
    scores = np.where(known, gaps, 0).sum(1) / np.maximum(known.sum(1), 1)
    scores[broken] = scores.max() + 0.1 * (np.ptp(scores) or 1)
    # Ranks keep a few wild trials from hiding the differences among the good ones.
    return _standard(_standard(scores) + _RANK_WEIGHT * _standard(rankdata(scores)))


def chances_beyond(places: Sequence[Floats], rates: Sequence[bool], scores: Floats) -> Floats:
    """[keys, (low, high)]. A key's `places` lie on [0, 1], with NaN where a trial lacks it."""
    rng, count = np.random.default_rng(0), len(scores)
    bowls = [_bowls(own) for own in places]
    sizes = [np.square(own).sum(1) for own in bowls]
    optima = np.repeat(_OPTIMA, (len(bowls[0]) - 1) // len(_OPTIMA))
    sides = np.array([np.r_[optima < 0, False], np.r_[optima > 1, False]])
    priors = [_log_prior(sides[0] | sides[1], *_PRIORS[is_rate]) for is_rate in rates]
    evidence = min(count - 1, _MOST_EVIDENCE) / 2
    fitted, found = np.zeros((len(bowls), _CHAINS, count)), np.zeros((len(bowls), 2))
    for sweep in range(_WARMING + _DRAWS):
        # The evidence comes in by degrees, or the first key to be fitted would keep all the credit.
        weight = evidence * min(1, (sweep + 1) / (_WARMING - 1))
        for key in rng.permutation(len(bowls)):
            rest = scores - fitted.sum(0) + fitted[key]
            errors = np.square(rest).sum(1, keepdims=True) - 2 * rest @ bowls[key].T + sizes[key]
            logs = priors[key] - weight * np.log(errors / count + _MISFIT)
            chances = np.exp(logs - logs.max(1, keepdims=True))
            chances /= chances.sum(1, keepdims=True)
            fitted[key] = bowls[key][(chances.cumsum(1) >= rng.random((_CHAINS, 1))).argmax(1)]
            found[key] += (sweep >= _WARMING) * sides @ chances.mean(0)
    return found / _DRAWS


def _log_prior(outside: np.ndarray, beyond: float, no_effect: float) -> Floats:
    inside = np.count_nonzero(~outside) - 1
    prior = (1 - no_effect) * np.where(outside, beyond / outside.sum(), (1 - beyond) / inside)
    prior[-1] = no_effect
    return np.log(prior)


def _bowls(places: Floats) -> Floats:
    """[bowls, trials], by optimum, shape and depth. The last is flat."""
    gaps = places - _OPTIMA[:, None]
    lopsided = [gaps**2 * np.where(gaps > 0, ratio, 1) for ratio in (1, 3, 1 / 3)]
    shapes = np.stack([*lopsided, np.abs(gaps), -np.exp(-2 * gaps**2)], 1)
    shapes = np.nan_to_num(shapes - np.nanmean(shapes, -1, keepdims=True))
    shapes /= shapes.std(-1, keepdims=True) + 1e-12
    bowls = (shapes[:, :, None] * _DEPTHS[:, None]).reshape(-1, len(places))
    return np.vstack([bowls, np.zeros(len(places))])


def _standard(values: Floats) -> Floats:
    return (values - values.mean()) / (values.std() or 1)
