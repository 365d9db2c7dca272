"""ARLBench: reinforcement learning. A file is one task, with a line for each evaluation."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from dabo.training.data.public.source import PublishedRun, Source

SEEDS = (0, 1)
"""The other eight are kept to measure on."""
PREFIX = "hp_config."


def read(path: Path) -> Iterator[PublishedRun]:
    log = pd.read_csv(path)
    log = log[log["seed"].isin(SEEDS)].sort_values("budget")
    for (_, seed), run in log.groupby(["run_id", "seed"]):
        # A conditional hyperparameter is empty where it is not in use.
        settings = run.head(1).filter(like=PREFIX).dropna(axis="columns").to_dict("records")[0]
        config = {name.removeprefix(PREFIX): value for name, value in settings.items()}
        yield PublishedRun(path.stem, config, seed, "eval_return", "max", run["performance"])


SOURCE = Source(
    "a checkout of automl/arlbench at commit 61a4a3a",
    "results_combined/sobol/*.csv",
    read,
    min_steps=10,  # some files have only the final return
)
