"""What a workload is, and how one run of it becomes rows of a curve table."""

import json
import math
import time
import warnings
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, Protocol

import numpy as np

Config = dict[str, Any]


class Workload(Protocol):
    """One tuning problem. Its constructor takes a generator, which picks the variant."""

    name: str

    @property
    def modes(self) -> Mapping[str, str]:
        """Each reported metric, and whether it is minimised or maximised."""
        ...

    def sample(self, rng: np.random.Generator) -> Config: ...

    def train(self, config: Config, seed: int) -> Iterator[dict[str, float]]:
        """Train without end, reporting the metrics after each step."""
        ...


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(f"{math.exp(rng.uniform(math.log(low), math.log(high))):.3g}")


def record_run(workload: Workload, run: int, steps: int) -> list[dict[str, Any]]:
    """Train one configuration, and return a row for each metric."""
    config = workload.sample(np.random.default_rng([zlib.crc32(workload.name.encode()), run]))
    curves = {metric: np.full(steps, np.nan, np.float32) for metric in workload.modes}
    seconds = np.full(steps, np.nan, np.float32)
    reports = workload.train(config, run)
    with warnings.catch_warnings(action="ignore"):  # overflow is how a run diverges
        for step in range(steps):
            start = time.perf_counter()
            report = next(reports)
            seconds[step] = time.perf_counter() - start
            if not np.isfinite(list(report.values())).all():
                break
            for metric, value in report.items():
                curves[metric][step] = value
    shared = {"config": json.dumps(config), "seed": run, "seconds": seconds}
    return [
        {"task": f"{workload.name}_{metric}", "metric": metric, "mode": mode}
        | shared
        | {"curve": curves[metric]}
        for metric, mode in workload.modes.items()
    ]
