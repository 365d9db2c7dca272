"""Budgets that would use up a small table: thirty trials on one worker, and forty on eight."""

from dataclasses import replace
from functools import partial

import numpy as np

from dabo.benchmarks.bench import Bench
from dabo.benchmarks.data.table import Table
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.replay.methods import Method
from dabo.benchmarks.replay.scores import paired_ratio
from dabo.benchmarks.replay.simulation import Setup
from dabo.benchmarks.sections.everyday import (
    best_peer,
    budgeted,
    regrets,
    reporting_families,
    share_to_final,
)

FEWEST_ROWS = 500


def eight_workers(table: Table) -> Setup:
    step_seconds = float(np.median([row.seconds_of(1) for row in table.rows]))
    return replace(budgeted(table, 40), workers=8, switch_seconds=step_seconds)


def measure(bench: Bench) -> Figures:
    rows, thirty = [], partial(budgeted, trials=30)
    for name, tables in reporting_families(bench.suites).items():
        if len(tables[0].rows) >= FEWEST_ROWS:
            ours, peer = (
                regrets(bench, tables, bench.dabo, thirty),
                best_peer(bench, tables, thirty),
            )
            areas = (
                regrets(bench, tables, m, eight_workers).mean(1)
                for m in (bench.dabo, Method("asha"))
            )
            rows.append(
                {
                    "Suite": name,
                    "Replays": len(ours),
                    "Thirty trials: budget to the peer's final": share_to_final(ours, peer),
                    "Eight workers: area / ASHA's": paired_ratio(*areas),
                }
            )
    return {"long-searches": rows}
