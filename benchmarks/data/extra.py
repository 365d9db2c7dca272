"""What is known of a run beyond its curve: other seeds of it, its size and its test score."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dabo.benchmarks.data.table import Row, Table
from dabo.training.data.tables import read_parquet


@dataclass(frozen=True)
class SeededTask:
    name: str
    configs: list[dict[str, Any]]
    losses: np.ndarray
    """[configs, seeds, steps]. From a divergence on, a run has the task's worst loss."""

    def pool(self, size: int, seed: int) -> "SeededTask":
        rows = np.random.default_rng(seed).permutation(len(self.configs))[:size]
        return SeededTask(self.name, [self.configs[row] for row in rows], self.losses[rows])

    def table(self, curves: np.ndarray) -> Table:
        return Table(self.name, "min", tuple(map(Row, self.configs, curves)))


def read_seeded(folder: Path | None) -> list[SeededTask]:
    """The reporting tasks of `arlbench_seeds.parquet`: every second one, in order of name."""
    if folder is None or not (path := folder / "arlbench_seeds.parquet").exists():
        return []
    tasks = []
    for name, runs in list(read_parquet(path).to_pandas().groupby("task"))[1::2]:
        runs, sign = (
            runs.sort_values(["config", "seed"]),
            1 if runs["mode"].iloc[0] == "min" else -1,
        )
        configs = list(map(json.loads, runs["config"].unique()))
        losses = sign * np.stack(runs["curve"], dtype=float)
        losses = losses.reshape(len(configs), runs["seed"].nunique(), -1)
        finite = np.isfinite(losses)
        tasks.append(SeededTask(name, configs, np.where(finite, losses, losses[finite].max())))
    return tasks


def finals_of(folder: Path | None, table: Table, column: str) -> np.ndarray | None:
    """A column of `lcbench_finals.parquet` for each row of one of its tasks."""
    if folder is None or not (path := folder / "lcbench_finals.parquet").exists():
        return None
    frame = read_parquet(path).to_pandas()
    frame = frame[frame["task"] == table.name]
    known = {
        str(json.loads(c)): value for c, value in zip(frame["config"], frame[column], strict=True)
    }
    return np.array([known[str(config)] for config in table.configs], float) if known else None


def regret_of(truths: np.ndarray) -> np.ndarray:
    """Each row's, on the usual scale: 0 for the best, and 1 for the median or worse."""
    truths = np.nan_to_num(truths, nan=np.inf)
    return np.minimum((truths - truths.min()) / (np.median(truths) - truths.min() + 1e-12), 1)
