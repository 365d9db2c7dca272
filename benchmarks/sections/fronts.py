"""The loss against a size, and against a cost that grows with training, beside two peers."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean

from dabo.benchmarks.bench import Bench
from dabo.benchmarks.data.extra import finals_of
from dabo.benchmarks.data.table import Table
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.replay.methods import Method, task_seed
from dabo.benchmarks.replay.runner import in_parallel
from dabo.benchmarks.replay.scores import paired_ratio
from dabo.benchmarks.replay.simulation import Setup, simulate
from dabo.benchmarks.sections.everyday import (
    budgeted,
    reporting_families,
    sampled_steps,
    share_to_final,
)

CAPS = (0.1, 0.2, 0.35, 0.5, 0.75, 1)
DENSE_CAPS = np.arange(1, 41) / 40
"""The mean regret under these is one less the hypervolume, with the other objective as a rank."""
SIZES = ("width", "channels", "rank", "spare_units", "max_depth")
TO_FINAL = "Budget to its hypervolume"


def measure(bench: Bench) -> Figures:
    calls = {}
    for name, tables in reporting_families(bench.suites).items():
        for seed in range(bench.replays):
            table = tables[seed % len(tables)]
            if (sizes := _sizes(bench, table)) is not None:
                calls[name, seed] = (table, sizes, False, seed, bench.options)
                if name == "regression":
                    calls[f"{name}, by size × steps", seed] = (
                        table,
                        sizes,
                        True,
                        seed,
                        bench.options,
                    )
    found = dict(in_parallel(regrets_of, calls, bench.runner.jobs, "Replaying"))
    pairs = {}
    for name in dict.fromkeys(name for name, _ in calls):
        ours, *peers = np.stack([found[key] for key in calls if key[0] == name], 1)
        pairs[name] = np.stack([ours, min(peers, key=lambda peer: peer[:, 0].mean())])
    rows = [{"Family": name} | _cells(*pair) for name, pair in pairs.items()]
    if not rows:
        return {}
    overall = _cells(*np.concatenate([*pairs.values()], 1))
    return {
        "fronts": [
            *rows,
            {"Family": "all"} | overall | {TO_FINAL: float(gmean([r[TO_FINAL] for r in rows]))},
        ]
    }


def _sizes(bench: Bench, table: Table) -> np.ndarray | None:
    if key := next((key for key in SIZES if key in table.configs[0]), None):
        return np.array([config[key] * config.get("layers", 1) for config in table.configs], float)
    return finals_of(bench.extra, table, "model_parameters")


def regrets_of(
    table: Table, sizes: np.ndarray, grows: bool, seed: int, options: dict[str, Any]
) -> np.ndarray:
    """[DABO and its peers, CAPS and DENSE_CAPS, POINTS]"""
    from dabo.benchmarks.baselines.several_objectives import Moasha, SeveralObjectivesTpe

    seed, setup = task_seed(table, seed), budgeted(table)
    size_of = dict(zip(map(str, table.configs), sizes, strict=True))
    pool = table.sample(setup.pool or 1, np.random.default_rng(seed))
    steps = np.arange(1, pool.max_t + 1) if grows else np.ones(pool.max_t)
    costs = np.outer([size_of[str(config)] for config in pool.configs], steps)
    losses = np.full(costs.shape, np.inf)
    for own, row in zip(losses, pool.rows, strict=True):
        own[: len(row.curve)] = np.nan_to_num(pool.sign * row.curve, nan=np.inf)

    def metrics(config: dict[str, Any], step: int) -> dict[str, float]:
        return {"cost": size_of[str(config)] * steps[step - 1]}

    ours = Method("dabo", options | {"objectives": (("cost", 1),), "metrics": metrics})
    peers = (
        peer(pool, seed, lambda row, step: costs[row, step - 1])
        for peer in (Moasha, SeveralObjectivesTpe)
    )
    setup, found = Setup(setup.budget), []
    for tuner in (ours.start(pool, seed, setup), *peers):
        rows = simulate(pool, tuner, setup).rows
        seen = rows, pd.Series(rows).groupby(rows).cumcount().to_numpy()
        curves = np.array([_under(caps, costs, losses, seen) for caps in (CAPS, DENSE_CAPS)])
        found.append(curves[:, np.minimum(sampled_steps(setup), len(rows) - 1)])
    return np.array(found)


def _under(caps: Any, costs: np.ndarray, losses: np.ndarray, seen: Any) -> np.ndarray:
    """[steps]: the mean regret under caps at these quantiles of the cost."""
    regrets = []
    for cap in np.quantile(costs, caps, method="higher"):
        within = np.where(costs <= cap, losses, np.inf)
        bests = within.min(1)[np.isfinite(within.min(1))]
        gaps = np.minimum.accumulate(within[seen]) - bests.min()
        regrets.append(np.minimum(gaps / (np.median(bests) - bests.min() + 1e-12), 1))
    return np.mean(regrets, 0)


def _cells(ours: np.ndarray, peer: np.ndarray) -> dict[str, Any]:
    return {
        "Replays": len(ours),
        "Area / best peer's": paired_ratio(ours[:, 0].mean(1), peer[:, 0].mean(1)),
        "Final / its": paired_ratio(ours[:, 0, -1], peer[:, 0, -1]),
        TO_FINAL: share_to_final(ours[:, 1], peer[:, 1]),
    }
