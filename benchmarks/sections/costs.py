"""Searches whose trials differ in cost: in their length, or tenfold in the time of a step."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import rankdata

from dabo._space.encoding import Encoder
from dabo.benchmarks.bench import Bench
from dabo.benchmarks.data.table import Row, Table
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.replay.methods import Method, replay, task_seed
from dabo.benchmarks.replay.runner import in_parallel
from dabo.benchmarks.replay.scores import paired_ratio
from dabo.benchmarks.sections.everyday import (
    POINTS,
    best_peer,
    budgeted,
    regrets,
    reporting_families,
)
from dabo.benchmarks.sections.open_space import real_families

LENGTH_RATIO, TIME_RATIO = 4, 10


def measure(bench: Bench) -> Figures:
    uneven = {
        name: found
        for name, tables in reporting_families(bench.suites).items()
        if (found := [with_length_key(table) for table in tables if lengths_differ(table)])
    }
    lengths = {
        name: np.c_[
            regrets(bench, tables, bench.dabo, budgeted).mean(1),
            best_peer(bench, tables, budgeted).mean(1),
        ]
        for name, tables in uneven.items()
    }
    families = real_families(bench).items()
    calls = {name: (tables, bench.replays, bench.options) for name, tables in families}
    times = dict(in_parallel(timed_areas, calls, bench.runner.jobs, "Replaying"))
    return {
        "lengths": _rows(lengths, ["Area / best peer's"]),
        "step-times": _rows(
            {name: times[name] for name in calls}, ["Area / that of counting steps", "/ ASHA's"]
        ),
    }


def lengths_differ(table: Table) -> bool:
    lengths = [len(row.curve) for row in table.rows if not row.diverged]
    return bool(lengths and max(lengths) >= LENGTH_RATIO * np.quantile(lengths, 0.05))


def with_length_key(table: Table) -> Table:
    """Where no key gives a run's length, its user would have given `max_t` as a function."""
    if table.length_key:
        return table
    rows = (replace(row, config=row.config | {"steps": len(row.curve)}) for row in table.rows)
    return replace(table, rows=tuple(rows))


def with_step_times(table: Table, rng: np.random.Generator) -> Table:
    """A step takes from one to ten seconds, by the rank of one random hyperparameter."""
    encoded = Encoder(table.configs).encode(table.configs)
    ranks = rankdata(rng.choice([-1, 1]) * encoded[:, rng.integers(encoded.shape[1])])
    seconds = TIME_RATIO ** ((ranks - ranks.min()) / (np.ptp(ranks) or 1))
    pairs = zip(table.rows, seconds, strict=True)
    rows = (Row(row.config, row.curve, np.full(len(row.curve), each)) for row, each in pairs)
    return replace(table, rows=tuple(rows))


def timed_areas(tables: Sequence[Table], replays: int, options: dict[str, Any]) -> np.ndarray:
    """[replays, 3]: with a duration as the budget, counting steps, and ASHA's. Against seconds."""
    areas = []
    for seed in range(replays):
        table = tables[seed % len(tables)]
        table = with_step_times(table, np.random.default_rng(task_seed(table, seed)))
        setup = budgeted(table)
        assert setup.budget
        seconds = setup.budget * float(np.mean([row.seconds_of(1) for row in table.rows]))
        traces = (
            replay(
                table,
                Method("dabo", options | {"budget_seconds": seconds}),
                seed,
                replace(setup, budget=None),
            ),
            replay(table, Method("dabo", options), seed, setup),
            replay(table, Method("asha"), seed, replace(setup, budget=round(seconds))),
        )
        moments = np.linspace(0, seconds, POINTS + 1)[1:]
        areas.append(
            [np.r_[1, t.regret][t.clock.searchsorted(moments, "right")].mean() for t in traces]
        )
    return np.array(areas)


def _rows(areas: dict[str, np.ndarray], titles: list[str]) -> list[dict[str, Any]]:
    """`areas` are [replays, DABO's and one for each title]."""
    every = {"all": np.concatenate(list(areas.values()))} if areas else {}
    return [
        {"Family": name, "Replays": len(found), "Area": float(found[:, 0].mean())}
        | {title: paired_ratio(found[:, 0], found[:, at]) for at, title in enumerate(titles, 1)}
        for name, found in (areas | every).items()
    ]
