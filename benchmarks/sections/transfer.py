"""Searches that start from earlier ones, beside a cold start and Syne Tune's methods."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.stats import gmean

from dabo.benchmarks.bench import Bench
from dabo.benchmarks.data.table import Table
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.replay.earlier import earlier_runs, remembered
from dabo.benchmarks.replay.methods import Method, drawn
from dabo.benchmarks.replay.runner import in_parallel
from dabo.benchmarks.replay.scores import paired_ratio
from dabo.benchmarks.replay.simulation import Setup, simulate
from dabo.benchmarks.sections.everyday import (
    MADE_UP,
    budgeted,
    reporting_families,
    sampled_regret,
    share_to_final,
    stop_only,
)
from dabo.benchmarks.sections.long_searches import FEWEST_ROWS

WARM = {"Five runs": (5, "related"), "One": (1, "related")}
WARM |= {"Unrelated": (1, "unrelated"), "Reversed": (1, "reversed")}
TO_FINAL = "Budget to ASHA's final"


def measure(bench: Bench) -> Figures:
    suites = {
        name: tables for name, tables in bench.suites.items() if name != MADE_UP and tables[1:]
    }
    calls = {
        (name, index): (suites[name], tables[place].name, seed, bench.options)
        for name, tables in reporting_families(suites).items()
        for index in range(bench.replays)
        for seed, place in [divmod(index, len(tables))]
    }
    if not calls:
        return {}
    figures = {}
    for title, setup in (("transfer", budgeted), ("transfer-unchanged", stop_only)):
        asked = {key: (*call, setup) for key, call in calls.items()}
        found = dict(in_parallel(regrets_of, asked, bench.runner.jobs, "Replaying"))
        figures[title] = _rows({n: [found[key] for key in calls if key[0] == n] for n in suites})
    long = {key: call for key, call in calls.items() if len(call[0][0].rows) >= FEWEST_ROWS}
    found_long = dict(in_parallel(long_regrets_of, long, bench.runner.jobs, "Replaying"))
    long_rows = []
    for name in dict.fromkeys(name for name, _ in long):
        ours, asha = np.stack([found_long[key] for key in long if key[0] == name], 1)
        long_rows.append(
            {"Suite": name, "Replays": len(ours), TO_FINAL: share_to_final(ours, asha)}
        )
    return figures | {"long-transfer": long_rows}


def regrets_of(
    family: Sequence[Table],
    task: str,
    seed: int,
    options: dict[str, Any],
    setup_of: Callable[[Table], Setup],
) -> dict[str, np.ndarray]:
    """Of every arm, on one pool."""
    from dabo.benchmarks.baselines.transfer import METHODS, transfer

    table = next(table for table in family if table.name == task)
    pool, seed = drawn(table, seed, setup := setup_of(table))
    earlier = {arm: earlier_runs(table, family, n, seed, kind) for arm, (n, kind) in WARM.items()}
    methods = {"Cold": Method("dabo", options), "ASHA": Method("asha")}
    for arm, runs in earlier.items():
        methods[arm] = Method("dabo", options | {"earlier": remembered(runs, table)})
    tuners = {arm: method.start(pool, seed, setup) for arm, method in methods.items()}
    tuners |= {name: transfer(name, pool, earlier["Five runs"], seed) for name in METHODS}
    return {arm: sampled_regret(simulate(pool, own, setup), setup) for arm, own in tuners.items()}


def long_regrets_of(
    family: Sequence[Table], task: str, seed: int, options: dict[str, Any]
) -> np.ndarray:
    """With five earlier runs and under ASHA, at a budget of thirty full trials."""
    table = next(table for table in family if table.name == task)
    pool, seed = drawn(table, seed, setup := budgeted(table, 30))
    earlier = remembered(earlier_runs(table, family, 5, seed), table)
    warm = Method("dabo", options | {"earlier": earlier})
    traces = (simulate(pool, m.start(pool, seed, setup), setup) for m in (warm, Method("asha")))
    return np.array([sampled_regret(trace, setup) for trace in traces])


def _rows(families: dict[str, list[dict[str, np.ndarray]]]) -> list[dict[str, Any]]:
    rows = [{"Family": name} | _cells(replays) for name, replays in families.items()]
    overall = {"Family": "all"} | _cells([each for own in families.values() for each in own])
    return [*rows, overall | {TO_FINAL: float(gmean([row[TO_FINAL] for row in rows]))}]


def _cells(replays: list[dict[str, np.ndarray]]) -> dict[str, Any]:
    curves = {arm: np.array([replay[arm] for replay in replays]) for arm in replays[0]}
    areas = {arm: own.mean(1) for arm, own in curves.items()}
    peer = min((areas[arm] for arm in areas if arm not in (*WARM, "Cold", "ASHA")), key=np.mean)
    return {
        "Replays": len(replays),
        **{f"{arm} / cold": paired_ratio(areas[arm], areas["Cold"]) for arm in WARM},
        "Five / Syne Tune's best": paired_ratio(areas["Five runs"], peer),
        TO_FINAL: share_to_final(curves["Five runs"], curves["ASHA"]),
    }
