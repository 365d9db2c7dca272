"""A family of tasks with one search space, its split, and the recording of one task."""

import json
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from dabo.training.collect.everyday.space import Domain, sample_config
from dabo.training.collect.workload import Config

TrainRuns = Callable[[Sequence[Config]], Iterator[np.ndarray]]
"""Trains a cohort of runs side by side to their end, and yields their values after each step."""


@dataclass(frozen=True)
class WorkloadFamily:
    name: str
    metric: str
    mode: str
    space: Mapping[str, Domain]
    make_task: Callable[[str, np.random.Generator], TrainRuns]
    kinds: tuple[str, ...]
    """For each task, the data set or variant to give `make_task`."""
    runs: int = 150
    shape: tuple[str, ...] = ()
    """The hyperparameters that a cohort must share, because they set the sizes of its arrays."""
    cohort: int = 256
    """The most runs to train at once."""
    needs: str | None = None
    """A package from the `collect` extra."""
    report_only: bool = False
    real: bool = True

    @property
    def tasks(self) -> list[str]:
        return [f"{self.name}_{kind}_{number:02d}" for number, kind in enumerate(self.kinds)]

    @property
    def tuning_tasks(self) -> list[str]:
        """The split. Every other task is only for reporting."""
        return [] if self.report_only else self.tasks[::2]

    def record(self, number: int, runs: int, seed: int) -> pd.DataFrame:
        """Train `runs` random configurations of one task, and return their curve table."""
        task = self.tasks[number]
        task_rng, config_rng = np.random.default_rng([seed, zlib.crc32(task.encode())]).spawn(2)
        configs = [sample_config(self.space, config_rng) for _ in range(runs)]
        rows = {}
        with _training_state(int(task_rng.integers(2**31))):
            train = self.make_task(self.kinds[number], task_rng)
            for cohort in self._cohorts(configs):
                start = time.process_time()
                curves = np.array(list(train([configs[run] for run in cohort])), np.float32).T
                seconds = float(f"{(time.process_time() - start) / curves.size:.2g}")
                curves[~np.logical_and.accumulate(np.isfinite(curves), axis=1)] = np.nan
                for run, curve in zip(cohort, curves, strict=True):
                    rows[run] = (json.dumps(configs[run]), curve, np.full_like(curve, seconds))
        table = pd.DataFrame(map(rows.get, range(runs)), columns=["config", "curve", "seconds"])
        return table.assign(task=task, metric=self.metric, mode=self.mode)

    def _cohorts(self, configs: Sequence[Config]) -> Iterator[list[int]]:
        alike = defaultdict(list)
        for run, config in enumerate(configs):
            alike[tuple(config[name] for name in self.shape)].append(run)
        for runs in alike.values():
            yield from (runs[at : at + self.cohort] for at in range(0, len(runs), self.cohort))


@contextmanager
def _training_state(seed: int) -> Iterator[None]:
    """Seeded and on one thread, so that the curves do not depend on the process."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # a dying run would slow its whole cohort
    try:
        with torch.random.fork_rng(devices=[]), np.errstate(all="ignore"):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
