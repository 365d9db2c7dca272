"""Earlier runs for a replay: what ASHA leaves on other tasks of the same family."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dabo._history.events import Remembered
from dabo._history.settings import SearchSettings
from dabo._transfer.sources import read_sources
from dabo.benchmarks.baselines.ray_tune import asha
from dabo.benchmarks.data.table import Row, Table
from dabo.benchmarks.replay.simulation import Setup, simulate
from dabo.logs import Run, Runs

FULL_TRIALS = 10


def earlier_runs(
    table: Table, family: Sequence[Table], count: int, seed: int, kind: str = "related"
) -> list[Runs]:
    """The curves of an "unrelated" one are dealt out at random, and of a "reversed" one by rank."""
    rng, others = np.random.default_rng(seed), [t for t in family if t.name != table.name]
    found = []
    for place, index in enumerate(np.resize(rng.permutation(len(others)), count)):
        other = _altered(others[index], kind, rng)
        trace = simulate(other, asha(other, seed + place), Setup(FULL_TRIALS * other.max_t))
        runs = [
            Run(str(row), other.rows[row].config, np.arange(1.0, n + 1), other.rows[row].curve[:n])
            for row, n in zip(*np.unique(trace.rows, return_counts=True), strict=True)
        ]
        found.append(Runs(f"{other.name} {place}", "value", other.mode, "step", runs, []))
    return found


def remembered(earlier: Sequence[Runs], table: Table) -> list[Remembered]:
    return read_sources(earlier, SearchSettings(), table.configs).runs


def _altered(table: Table, kind: str, rng: np.random.Generator) -> Table:
    if kind == "related":
        return table
    order = np.argsort(table.best_losses)
    dealt = order[::-1] if kind == "reversed" else rng.permutation(order)
    pairs = zip(order, dealt, strict=True)
    return replace(
        table, rows=tuple(Row(table.rows[a].config, table.rows[b].curve) for a, b in pairs)
    )
