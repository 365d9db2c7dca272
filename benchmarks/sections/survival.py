"""How often the best of a few runs, trained one after another, survives each stop rule."""

import numpy as np

from dabo.benchmarks.bench import Bench
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.replay.methods import Method
from dabo.benchmarks.replay.scores import estimate
from dabo.benchmarks.replay.simulation import Setup

RUNS = 24


def measure(bench: Bench) -> Figures:
    unstopped, rules = Method("random"), [Method("random-dalce"), Method("random-median")]
    suites = bench.replay(bench.suites, [unstopped, *rules], Setup(budget=None, pool=RUNS))
    rows = []
    for suite, methods in suites.items():
        full = np.array([[len(trace.rows) for trace in own] for own in methods[unstopped.label]])
        for rule in rules:
            traces = methods[rule.label]
            steps = np.array([[len(trace.rows) for trace in own] for own in traces])
            regret = np.array([[trace.regret[-1] for trace in own] for own in traces])
            rows.append(
                {
                    "Suite": suite,
                    "Stop rule": rule.label,
                    "Replays": steps.size,
                    "Best survives": float((regret == 0).mean()),
                    # A seed draws the pool.
                    "Share of steps": float((steps / full[:, : steps.shape[1]]).mean()),
                    "Regret": estimate(regret),
                }
            )
    return {"survival": rows}
