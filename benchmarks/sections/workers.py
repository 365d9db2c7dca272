"""How much sooner several asynchronous workers reach the result of one."""

from typing import Any

import numpy as np

from dabo.benchmarks.bench import Bench
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.replay.runner import Traces
from dabo.benchmarks.replay.scores import first_at
from dabo.benchmarks.replay.simulation import Setup

WORKERS = 8
EXTRA_STEPS = 1.5
"""Workers decide on stale data, so they get this multiple of the budget to reach the level."""


def measure(bench: Bench) -> Figures:
    setup = Setup(round(EXTRA_STEPS * bench.budget), WORKERS)
    alone = bench.replay(bench.suites, [bench.dabo])
    together = bench.replay(bench.suites, [bench.dabo], setup)
    return {
        "workers": [
            {"Suite": suite, **speed_up(alone[suite]["DABO"], together[suite]["DABO"])}
            for suite in bench.suites
        ]
    }


def speed_up(alone: Traces, together: Traces) -> dict[str, Any]:
    """The ratio of the times at which the mean regret curves reach a level that both reach."""
    (one_times, one), (many_times, many) = _mean_regret(alone), _mean_regret(together)
    level = max(one[-1], many[-1])
    one_time, many_time = first_at(level, one, one_times), first_at(level, many, many_times)
    return {
        "Replays": sum(map(len, together)),
        "Final, 1 worker": float(one[-1]),
        f"Final, {WORKERS} workers": float(many[-1]),
        "Seconds, 1 worker": one_time,
        f"Seconds, {WORKERS} workers": many_time,
        "Speed-up": one_time / many_time,
    }


def _mean_regret(traces: Traces) -> tuple[np.ndarray, np.ndarray]:
    every = [trace for seeds in traces for trace in seeds]
    times = np.unique(np.concatenate([trace.clock for trace in every]))
    return times, sum((trace.regret_at(times) for trace in every), np.zeros(len(times))) / len(
        every
    )
