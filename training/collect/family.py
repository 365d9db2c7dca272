"""A family of tasks with one search space, its split, and the recording of one task."""

import json
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd
import torch

from dabo.training.collect.space import Config, Domain, sample_config

TrainRuns = Callable[[Sequence[Config]], Iterator[np.ndarray]]
"""Trains a cohort of runs side by side to their end, and yields their values after each step."""


class Family(Protocol):
    """What recording a suite needs. `WorkloadFamily` explains each member."""

    @property
    def name(self) -> str: ...
    @property
    def runs(self) -> int: ...
    @property
    def needs(self) -> str | None: ...
    @property
    def real(self) -> bool: ...
    @property
    def bits(self) -> int: ...
    @property
    def tasks(self) -> list[str]: ...
    @property
    def tuning_tasks(self) -> list[str]: ...
    def record(self, number: int, runs: int, seed: int) -> pd.DataFrame: ...
    def keeps(self, runs: pd.DataFrame) -> bool: ...
    def describe(self, kept: Sequence[str], seed: int) -> dict[str, Any]: ...


@dataclass(frozen=True)
class WorkloadFamily:
    name: str
    metric: str
    mode: str
    space: Mapping[str, Domain]
    make_task: Callable[[str, np.random.Generator], TrainRuns]
    kinds: tuple[str, ...]
    """For each task, the data set or variant to give `make_task`."""
    constants: Mapping[str, Config] = field(default_factory=dict)
    """For a kind, what each of its configurations has besides, such as the model's width."""
    runs: int = 150
    shape: tuple[str, ...] = ()
    """The hyperparameters that a cohort must share, because they set the sizes of its arrays."""
    cohort: int = 256
    """The most runs to train at once."""
    needs: str | None = None
    """A package from the `collect` extra."""
    report_only: bool = False
    real: bool = True
    bits: int = 16
    """The precision that its table keeps. Almost five digits."""
    more_metrics: Mapping[str, str] = field(default_factory=dict)
    """With their modes. Values are then [runs, metrics], and each metric makes a task."""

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
        constants = self.constants.get(self.kinds[number], {})
        configs = [sample_config(self.space, config_rng) | constants for _ in range(runs)]
        rows = {}
        with _training_state(int(task_rng.integers(2**31))):
            train = self.make_task(self.kinds[number], task_rng)
            for cohort in self._cohorts(configs):
                start = time.process_time()
                values = np.array(list(train([configs[run] for run in cohort])), np.float32)
                curves = np.atleast_3d(values).transpose(1, 2, 0)  # [runs, metrics, steps]
                seconds = float(f"{(time.process_time() - start) / curves[:, 0].size:.2g}")
                finite = np.isfinite(curves).all(1, keepdims=True)
                curves = np.where(np.logical_and.accumulate(finite, -1), curves, np.nan)
                for run, own in zip(cohort, curves, strict=True):
                    own = own[:, : configs[run].get("epochs")]
                    rows[run] = (json.dumps(configs[run]), own, np.full_like(own[0], seconds))
        table = pd.DataFrame(map(rows.get, range(runs)), columns=["config", "curve", "seconds"])
        return pd.concat(
            table.assign(
                curve=[own[index] for own in table["curve"]],
                task=f"{task}_{metric}" if self.more_metrics else task,
                metric=metric,
                mode=mode,
            )
            for index, (metric, mode) in enumerate(
                {self.metric: self.mode, **self.more_metrics}.items()
            )
        ).reset_index(drop=True)

    def keeps(self, runs: pd.DataFrame) -> bool:
        """Whether a recorded task goes into the family's table."""
        return True

    def describe(self, kept: Sequence[str], seed: int) -> dict[str, Any]:
        """Its entry in `suites.json`."""
        return {"space": self.space, "tuning_tasks": self.tuning_tasks}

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
