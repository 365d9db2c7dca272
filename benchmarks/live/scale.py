"""The cost of deciding, and of the record, in a run of 64 workers with 10-second steps."""

import resource
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from pyarrow import fs

from dabo._storage.run_record import Journal
from dabo.benchmarks.live import hartmann
from dabo.benchmarks.replay.backend import SimulatedBackend
from dabo.benchmarks.replay.simulation import Setup, play


def measure(trials: int, reports: int, workers: int) -> dict[str, Any]:
    length = 2 * reports // trials  # so that the budget covers half of all there is to run
    setup = Setup(reports, workers)
    rows = hartmann.Curves(length, seed=0).sample(trials)
    backend = SimulatedBackend(rows, setup, mode="min", max_t=length, start_all=True, seed=0)
    events, stored, times = backend.state.events, 0, [time.process_time()]
    with tempfile.TemporaryDirectory() as folder:
        journal = Journal(fs.LocalFileSystem(), folder, fresh=True)
        for _ in play(rows, backend, setup):
            journal.write(events[stored:])
            stored = len(events)
            times.append(time.process_time())
        record_bytes = sum(path.stat().st_size for path in Path(folder).glob("dabo/*"))
    seconds = np.diff(times)
    return {
        "trials": int(np.count_nonzero(backend.state.steps)),
        "reports": len(seconds),
        "decisions": len(backend.state.decisions),
        "cpu_seconds": seconds.sum(),
        "share_of_run": seconds.sum() / (len(seconds) * hartmann.STEP_SECONDS / workers),
        "ms_per_report_by_tenth": [1000 * part.mean() for part in np.array_split(seconds, 10)],
        "peak_memory_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "record_mb": record_bytes / 2**20,
    }
