"""The numbered tuning problems that `dabo collect` works through."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from dabo.training.collect.agents import PolicySearch, QLearning
from dabo.training.collect.boosting import Boosting
from dabo.training.collect.family import WorkloadFamily
from dabo.training.collect.networks import Perceptron, Recurrent
from dabo.training.collect.recorder import Recorder
from dabo.training.collect.space import Config
from dabo.training.data.tables import read_parquet
from dabo.training.pipeline.cluster import Cluster, part_paths
from dabo.training.pipeline.stamps import stamp

_NETWORKS = (Perceptron, Perceptron, Recurrent, Perceptron, Perceptron)
ROTATION: tuple[type[Perceptron | Recurrent | Boosting | PolicySearch | QLearning], ...] = (
    *(Perceptron, Boosting, Recurrent, PolicySearch),
    *_NETWORKS,
    QLearning,
    *_NETWORKS,
    Boosting,
    *_NETWORKS,
    *_NETWORKS,
)


def _problem(steps: int, seed: int, number: int) -> tuple[WorkloadFamily, int]:
    """A family of one task. The generator picks the workload's variant."""
    rng = np.random.default_rng([seed, number])
    workload = ROTATION[number % len(ROTATION)](rng)
    (metric, mode), *others = workload.modes.items()

    def train(configs: Sequence[Config]) -> Iterator[np.ndarray]:
        reports = workload.train(configs[0], int(rng.integers(2**31)))
        return (np.array([values]) for values in islice(reports, steps))

    kinds = (f"{rng.integers(16**4):04x}",)
    named = workload.name, metric, mode, workload.space
    return WorkloadFamily(*named, lambda *_: train, kinds, cohort=1, more_metrics=dict(others)), 0


def collect_problems(
    out: Path, cluster: Cluster, problems: int, runs: int, steps: int, seed: int
) -> dict[str, float]:
    """Record the problems that `out` lacks, and count what it then holds."""
    stamp(out, {"runs": runs, "steps": steps, "seed": seed}, "--out")
    paths = part_paths(out, problems)
    Recorder(partial(_problem, steps, seed), runs, seed).record(cluster, paths)
    rows = pd.concat([read_parquet(path).to_pandas() for path in paths])
    return {"problems": problems, "tasks": rows["task"].nunique(), "curves": len(rows)}
