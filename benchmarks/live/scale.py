"""The scheduler's cost in a run of 64 workers with 10-second steps."""

import resource
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from dabo.benchmarks.live import hartmann
from dabo.benchmarks.live.simulated_tune import STEP_SECONDS, SimulatedTune, simulated_workers
from dabo.schedulers.tune.settings import Settings


def measure(trials: int, reports: int, workers: int) -> dict[str, Any]:
    length = 2 * reports // trials  # so that the budget covers half of all there is to run
    settings = Settings("loss", "min", max_t=length, budget=reports, start_all=True, seed=0)
    with simulated_workers(workers), tempfile.TemporaryDirectory() as folder:
        tune = SimulatedTune(hartmann.SPACE, trials, settings, Path(folder))
        seconds = np.array(list(tune.play(hartmann.Curves(length, seed=0))))
        record_bytes = sum(path.stat().st_size for path in Path(folder).glob("*/dabo/*"))
    record = tune.run.ledger.record
    return {
        "trials": sum(bool(trial.reports) for trial in record.trials),
        "reports": len(seconds),
        "decisions": len(record.decisions),
        "cpu_seconds": seconds.sum(),
        "share_of_run": seconds.sum() / (len(seconds) * STEP_SECONDS / workers),
        "ms_per_report_by_tenth": [1000 * part.mean() for part in np.array_split(seconds, 10)],
        "peak_memory_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "record_mb": record_bytes / 2**20,
    }
