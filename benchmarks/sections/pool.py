"""The call that most people make: 64 samples and no budget."""

import numpy as np

from dabo.benchmarks.bench import Bench
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.replay.methods import Method
from dabo.benchmarks.replay.scores import estimate
from dabo.benchmarks.replay.simulation import Setup

SAMPLES = 64


def measure(bench: Bench) -> Figures:
    setup = Setup(budget=None, pool=SAMPLES)
    rows = []
    for suite, methods in bench.replay(bench.suites, [bench.dabo, Method("asha")], setup).items():
        shared = min(len(traces[0]) for traces in methods.values())  # A seed draws the pool.
        for label, every in methods.items():
            traces = [seeds[:shared] for seeds in every]
            steps = np.array([[len(trace.rows) for trace in seeds] for seeds in traces])
            final = np.array([[trace.regret[-1] for trace in seeds] for seeds in traces])
            rows.append(
                {
                    "Suite": suite,
                    "Method": label,
                    "Replays": steps.size,
                    "Steps": float(steps.mean()),
                    "Regret": estimate(final),
                    "Found the pool's best": float((final == 0).mean()),
                }
            )
    return {"pool": rows}
