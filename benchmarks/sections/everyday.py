"""Each family's reporting tasks, with checkpoints and without, beside the peers."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.stats import gmean

from dabo.benchmarks.bench import Bench
from dabo.benchmarks.data.table import Table
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.replay.methods import Method
from dabo.benchmarks.replay.runner import Plan
from dabo.benchmarks.replay.scores import first_at, paired_ratio
from dabo.benchmarks.replay.simulation import Setup, Trace, unchanged
from dabo.benchmarks.suites import Suites

FULL_TRIALS = 10
POOL_SHARE = 0.6
POINTS = 200
"""At which a regret curve is read."""
TO_FINAL = "Budget to the peer's final"
_ARMS = ("pausing", "peer", "unchanged", "ASHA unchanged")
MADE_UP = "shapes"
"""This table's kinds of task have nothing in common, so each counts as a family."""


def budgeted(table: Table, trials: float = FULL_TRIALS) -> Setup:
    steps = np.mean([len(row.curve) for row in table.rows if not row.diverged] or table.max_t)
    return Setup(
        round(trials * steps), pool=max(1, round(POOL_SHARE * len(table.rows))), until_best=True
    )


def stop_only(table: Table) -> Setup:
    return unchanged(budgeted(table))


def measure(bench: Bench) -> Figures:
    curves = {
        name: _curves(bench, tables) for name, tables in reporting_families(bench.suites).items()
    }
    rows = [{"Family": name} | _cells(found) for name, found in curves.items()]
    pooled = {arm: np.vstack([found[arm] for found in curves.values()]) for arm in _ARMS}
    overall = _cells(pooled) | {TO_FINAL: float(gmean([row[TO_FINAL] for row in rows]))}
    return {"everyday": [*rows, {"Family": "all"} | overall]}


def reporting_families(suites: Suites) -> Suites:
    families = defaultdict(list)
    for suite, tables in suites.items():
        for table in [table for table in tables if not table.tuning] or tables:
            kind = table.name.removeprefix(f"{suite}_").rpartition("_")[0].replace("_", " ")
            families[f"made up: {kind}" if suite == MADE_UP else suite].append(table)
    return dict(families)


def _curves(bench: Bench, tables: Sequence[Table]) -> dict[str, np.ndarray]:
    found = [
        regrets(bench, tables, bench.dabo, budgeted),
        best_peer(bench, tables, budgeted),
        regrets(bench, tables, bench.dabo, stop_only),
        regrets(bench, tables, Method("asha"), stop_only),
    ]
    return dict(zip(_ARMS, found, strict=True))


def _cells(curves: dict[str, np.ndarray]) -> dict[str, Any]:
    ours, peer, stopping, asha = (curves[arm].mean(1) for arm in _ARMS)
    return {
        "Replays": len(ours),
        "Area": float(ours.mean()),
        "Area / best peer's": paired_ratio(ours, peer),
        TO_FINAL: share_to_final(curves["pausing"], curves["peer"]),
        "Unchanged trainable: area / ASHA's": paired_ratio(stopping, asha),
    }


def share_to_final(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The share of the budget until our mean regret is down to their final one; 1 if never."""
    return float(np.nan_to_num(first_at(theirs[:, -1].mean(), ours.mean(0)) / POINTS, nan=1))


def best_peer(bench: Bench, tables: Sequence[Table], setup: Callable[[Table], Setup]) -> np.ndarray:
    peers = (regrets(bench, tables, Method(name), setup) for name in ("asha", "tpe-halving"))
    return min(peers, key=np.mean)


def regrets(
    bench: Bench, tables: Sequence[Table], method: Method, setup: Callable[[Table], Setup]
) -> np.ndarray:
    """[bench.replays, POINTS], spread evenly over the tasks. A seed draws its own pool."""
    seeds = [len(range(at, bench.replays, len(tables))) for at in range(len(tables))]
    plans = [Plan([t], method, count, setup(t)) for t, count in zip(tables, seeds, strict=True)]
    curves = []
    for (traces,), plan in zip(bench.runner.run(plans), plans, strict=True):
        curves += [sampled_regret(trace, plan.setup) for trace in traces]
    return np.array(curves)


def sampled_regret(trace: Trace, setup: Setup) -> np.ndarray:
    return trace.regret_over(setup.budget or 1)[sampled_steps(setup)]


def sampled_steps(setup: Setup) -> np.ndarray:
    budget = setup.budget or 1
    return np.arange(POINTS) * budget // POINTS + (budget - 1) // POINTS
