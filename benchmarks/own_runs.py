"""A user's past experiment as a table, and how soon each method finds its best run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dabo.benchmarks.data.table import Row, Table
from dabo.benchmarks.replay.runner import Traces
from dabo.benchmarks.replay.scores import first_at
from dabo.errors import DaboError
from dabo.logs import Runs

MOST_RUNS = 10_000
CLOSE = 0.05
"""The regret at which a result counts as nearly the best."""


@dataclass(frozen=True)
class Experiment:
    table: Table
    steps: int
    """What the experiment spent: one step for each point of the runs' shared axis."""
    facts: dict[str, Any]
    notes: list[str]

    @classmethod
    def of(cls, runs: Runs) -> "Experiment":
        if len(runs.runs) > MOST_RUNS:
            raise DaboError(
                f"{runs.source} has {len(runs.runs):,} runs: replay takes {MOST_RUNS:,}"
            )
        axis, curves = runs.aligned()
        # A run that never reported has nothing to show, unless it is known to have failed.
        known = [
            (run, curve)
            for run, curve in zip(runs.runs, curves, strict=True)
            if len(curve) or run.status == "failed"
        ]
        known.sort(key=lambda pair: pair[0].name)  # The order of a file's lines must not matter.
        if len(known) < 2:
            raise DaboError(
                f"a replay chooses between runs, and {runs.source} has {len(known)} with "
                f"{runs.metric!r}: give a whole experiment, or name its run column with --run"
            )
        rows = [Row.recorded(run.config, curve) for run, curve in known]
        table = Table.of(runs.metric, runs.mode, rows)
        losses = [np.fmin.reduce(table.sign * row.curve, initial=np.inf) for row in rows]
        best = int(np.argmin(losses))
        best_step = int(np.nanargmin(table.sign * rows[best].curve))
        cut = [row for row in table.rows if len(row.curve) < table.max_t and not row.diverged]
        spent = sum(len(row.curve) for row in table.rows)
        facts = {
            "Metric": f"{runs.metric} ({runs.mode})",
            "Runs": len(table.rows),
            "Cut short": len(cut),
            "Diverged": sum(row.diverged for row in table.rows),
            "Steps spent": spent,
            "Best run": known[best][0].name,
            "Best value": f"{rows[best].curve[best_step]:.6g}",
            f"At {runs.step}": f"{axis[best_step]:.10g}",
        }
        notes = [*runs.notes, *_caveats(table, cut, len(runs.runs) - len(known), len(rows))]
        return cls(table, spent, facts, notes)


def _caveats(table: Table, cut: list[Row], silent: int, recorded: int) -> list[str]:
    notes = []
    if cut:
        missing = sum(table.max_t - len(row.curve) for row in cut)
        notes.append(
            f"{len(cut):,} of {len(table.rows):,} runs were cut short, and their {missing:,} "
            "missing steps are not invented: in the replay each ends where its record does. One "
            "that would have won later cannot be found. And every method, random search most of "
            "all, looks faster than it would be live, since those runs stop for free."
        )
    if silent:
        notes.append(f"Runs left out because they never reported the metric: {silent:,}.")
    if recorded > len(table.rows):
        notes.append(f"Exact copies of another run, counted once: {recorded - len(table.rows):,}.")
    if not any(table.configs):
        notes.append("No hyperparameters were found, so DABO has only the curves to go on.")
    return notes


def finding_rows(traces: Mapping[str, Traces], spent: int) -> list[dict[str, Any]]:
    """Medians over seeds. One is undefined unless most seeds got there."""
    rows = []
    for label, (seeds,) in traces.items():
        best, close = ([first_at(level, t.regret) for t in seeds] for level in (0, CLOSE))
        rows.append(
            {
                "Method": label,
                "Steps to your best": _median(best),
                "Share of your steps": _median(best) / spent,
                "Seeds that found it": sum(not math.isnan(steps) for steps in best),
                "Seeds": len(seeds),
                f"Steps to within {CLOSE:.0%}": _median(close),
            }
        )
    return rows


def _median(steps: list[float]) -> int | float:
    middle = np.sort(steps)[len(steps) // 2]  # NaN, for never, sorts last.
    return math.nan if np.isnan(middle) else int(middle)
