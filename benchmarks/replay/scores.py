"""Means, standard errors and ranks of regret. Arrays are [task, seed, ...]."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from dabo.benchmarks.replay.runner import Traces


class Estimate(NamedTuple):
    mean: float
    error: float


def regret_curves(traces: Traces, steps: int) -> np.ndarray:
    """[task, seed, step]"""
    return np.array([[trace.regret_over(steps) for trace in seeds] for seeds in traces])


def standard_error(samples: np.ndarray) -> np.ndarray:
    """Of the mean over tasks and seeds, with the tasks held fixed.

    One seed cannot tell chance from the differences between tasks, so both count: an upper bound.
    """
    tasks, seeds = samples.shape[:2]
    if tasks == seeds == 1:
        return np.full(samples.shape[2:], np.nan)
    variance = samples.var(axis=1 if seeds > 1 else 0, ddof=1).mean(axis=0)
    return np.sqrt(variance / (tasks * seeds))


def estimate(samples: np.ndarray) -> Estimate:
    return Estimate(float(samples.mean()), float(standard_error(samples)))


def ranks(regrets: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each method's rank at every task, seed and step, over the seeds that all of them have."""
    seeds = min(regret.shape[1] for regret in regrets.values())
    ranked = rankdata([regret[:, :seeds] for regret in regrets.values()], axis=0)
    return dict(zip(regrets, ranked, strict=True))


def first_at(level: float, regret: np.ndarray) -> float:
    """The first step at which regret is down to `level`; NaN if none."""
    reached = np.flatnonzero(regret <= level + 1e-12)
    if not reached.size:
        return math.nan
    return float(reached[0] + 1)


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan


def paired_ratio(ours: np.ndarray, theirs: np.ndarray) -> Estimate:
    """Of the means, with the standard error of the pairs' difference on the same scale."""
    error = np.std(ours - theirs, ddof=1) / len(ours) ** 0.5 if len(ours) > 1 else np.nan
    return Estimate(ratio(ours.mean(), theirs.mean()), ratio(error, theirs.mean()))
