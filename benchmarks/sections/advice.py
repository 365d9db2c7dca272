"""How well the report's estimates hold: of what more budget finds, and of what ASHA spends."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from ray.tune.schedulers import ASHAScheduler

from dabo.benchmarks.baselines.ray_tune import RandomOrder
from dabo.benchmarks.bench import MOST_SEEDS, Bench
from dabo.benchmarks.data.table import Table
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.replay.methods import task_seed
from dabo.benchmarks.replay.simulation import Setup, simulate
from dabo.report import forecast_gain
from dabo.report.analysis import asha_steps
from dabo.study import Study

SAMPLES = 64
DOUBLINGS = 3
POOL = 200
BANDS = {"under 20%": 0.2, "20% to 50%": 0.5, "50% to 80%": 0.8, "over 80%": 1.0}


def measure(bench: Bench) -> Figures:
    checks = pd.DataFrame(
        [
            check
            for tables in bench.suites.values()
            for seed in range(bench.seeds_for(tables, bench.dabo))
            for table in tables
            for check in _checks(bench, table, task_seed(table, seed))
        ],
        columns=["chance", "gain", "gained"],
        dtype=float,
    )
    bands = checks.groupby(
        pd.cut(checks.chance, [-1, *BANDS.values()], labels=[*BANDS]), observed=True
    )
    return {
        "advice": [_row(*band) for band in [*bands, ("any", checks)] if len(band[1])],
        "asha-estimate": [
            {"Suite": suite, "Estimate / ASHA's steps": float(np.mean([*map(_asha_ratio, tables)]))}
            for suite, tables in bench.suites.items()
        ],
    }


def _asha_ratio(table: Table) -> float:
    steps = []
    for seed in range(MOST_SEEDS):
        pool = table.sample(SAMPLES, np.random.default_rng(seed))
        asha = ASHAScheduler("step", "value", table.mode, max_t=table.max_t)
        steps.append(len(simulate(pool, RandomOrder(pool, seed, asha), Setup(None)).rows))
    return float(asha_steps(len(pool.rows), table.max_t) / np.mean(steps))


def _checks(bench: Bench, table: Table, seed: int) -> Iterator[tuple[float, float, float]]:
    """The chance and the gain that were forecast, and the gain that came."""
    table = table.sample(POOL, np.random.default_rng(seed))
    first = max(bench.budget >> DOUBLINGS, table.max_t)
    study = Study(None, table.mode, table.max_t, first, table.configs, seed, **bench.options)
    _spend(study, table)
    while 2 * study.budget <= bench.budget:
        before, said = study.best, forecast_gain(study, study.budget, **bench.options)
        study.budget *= 2
        _spend(study, table)
        if said and said.gain is not None and before and study.best:
            yield said.chance, said.gain, abs(study.best.value - before.value)


def _spend(study: Study, table: Table) -> None:
    while job := study.ask():
        curve = table.rows[job.trial].curve
        for step in range(job.start + 1, min(job.stop, len(curve)) + 1):
            study.tell(job.trial, step, curve[step - 1])
        if job.stop >= len(curve):
            study.finish(job.trial)


def _row(band: str, checks: pd.DataFrame) -> dict[str, Any]:
    found = checks[checks.gained > 0]
    ratios = found.gained / found.gain
    return {
        "Chance given": band,
        "Forecasts": len(checks),
        "Mean chance": checks.chance.mean(),
        "Found better": len(found) / len(checks),
        "Gain / forecast, median": ratios.median(),
        "Within a factor of 3": (np.log(ratios).abs() <= math.log(3)).mean(),
    }
