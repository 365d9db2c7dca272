"""How well the report's estimates hold: of what more budget finds, and of what ASHA spends."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from ray.tune.schedulers import ASHAScheduler

from dabo._scheduling.allowance import asha_steps
from dabo.benchmarks.baselines.ray_tune import RandomOrder
from dabo.benchmarks.bench import MOST_SEEDS, Bench
from dabo.benchmarks.data.table import Row, Table
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.replay.methods import task_seed
from dabo.benchmarks.replay.runner import in_parallel
from dabo.benchmarks.replay.simulation import Setup, simulate
from dabo.report import forecast_gain
from dabo.study import Study

SAMPLES = 64
BUDGETS = (2, 4, 8, 16)
"""In full trials. A forecast is made at each but the last."""
POOLS = (200, 40)
"""The smaller is soon searched to its end."""
LEVELS = 10
"""Every second pair of searches sees values rounded to this part of their spread, as an accuracy
on 100 rows is."""
BANDS = {"under 20%": 0.2, "20% to 50%": 0.5, "50% to 80%": 0.8, "over 80%": 1.0}


def measure(bench: Bench) -> Figures:
    calls = {
        (suite, seed): (table := tables[seed % len(tables)], task_seed(table, seed), bench.options)
        for suite, tables in bench.suites.items()
        for seed in range(bench.replays)
    }
    found = in_parallel(checks_of, calls, bench.runner.jobs, "Replaying")
    checks = pd.DataFrame([check for _, own in found for check in own], dtype=float)
    bands = checks.groupby(
        pd.cut(checks.chance, [-1, *BANDS.values()], labels=[*BANDS]), observed=True
    )
    verdicts = [
        ("called done", checks[checks.done > 0]),
        ("called not done", checks[checks.done == 0]),
    ]
    return {
        "advice": [_row(*band) for band in [*bands, *verdicts, ("any", checks)] if len(band[1])],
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


def checks_of(table: Table, seed: int, options: dict[str, Any]) -> list[dict[str, float]]:
    """What was forecast before each doubling of one search's budget, and the gain that came."""
    return list(_checks(table.sample(POOLS[seed % 2], np.random.default_rng(seed)), seed, options))


def _checks(table: Table, seed: int, options: dict[str, Any]) -> Iterator[dict[str, float]]:
    bests = table.best_losses[np.isfinite(table.best_losses)]
    if seed // 2 % 2 and (step := (np.median(bests) - bests.min()) / LEVELS):
        rows = (Row(row.config, (row.curve / step).round() * step) for row in table.rows)
        table = replace(table, rows=tuple(rows))
    study = Study(None, table.mode, table.max_t, 0, table.configs, seed, **options)
    before, said = None, None
    for trials in BUDGETS:
        study.budget = trials * table.max_t
        spend(study, table)
        if said and said.gain is not None and before and study.best:
            gained = max(0, table.sign * (before.value - study.best.value))
            yield {"chance": said.chance, "gain": said.gain, "gained": gained, "done": said.done}
        before, said = study.best, forecast_gain(study, study.budget, **options)


def spend(study: Study, table: Table) -> None:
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
