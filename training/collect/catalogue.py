"""The numbered tuning problems that `dabo collect` works through."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from dabo.training.collect.agents import PolicySearch, QLearning
from dabo.training.collect.boosting import Boosting
from dabo.training.collect.networks import Perceptron, Recurrent
from dabo.training.collect.workload import Workload, record_run

_NETWORKS = (Perceptron, Perceptron, Recurrent, Perceptron, Perceptron)
ROTATION: tuple[Callable[[np.random.Generator], Workload], ...] = (
    *(Perceptron, Boosting, Recurrent, PolicySearch),
    *_NETWORKS,
    QLearning,
    *_NETWORKS,
    Boosting,
    *_NETWORKS,
    *_NETWORKS,
)


def record_problem(number: int, runs: int, steps: int, seed: int) -> pd.DataFrame:
    """Train `runs` random configurations of one problem, and return their curve table."""
    workload = ROTATION[number % len(ROTATION)](np.random.default_rng([seed, number]))
    return pd.DataFrame([row for run in range(runs) for row in record_run(workload, run, steps)])
