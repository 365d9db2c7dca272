"""Proposals over a surrogate of each family: plain, with a baseline, and under a constraint."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dabo.benchmarks.bench import Bench
from dabo.benchmarks.data.surrogate import Surrogate
from dabo.benchmarks.data.table import Table
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.replay.methods import task_seed
from dabo.benchmarks.replay.open_space import OpenSearch
from dabo.benchmarks.replay.scores import first_at, paired_ratio
from dabo.benchmarks.sections.everyday import POINTS, budgeted, reporting_families
from dabo.benchmarks.suites import Suites

Results = dict[str, np.ndarray]
"""By arm: [replays, POINTS] of regret over the budget."""


def measure(bench: Bench) -> Figures:
    results = {name: _family(bench, tables) for name, tables in real_families(bench).items()}
    each = list(results.values())
    results["all"] = {arm: np.concatenate([family[arm] for family in each]) for arm in each[0]}
    cells = {"open-space": _plain, "baseline": _baseline, "constraints": _constraints}
    return {
        title: [{"Family": name} | row(result) for name, result in results.items()]
        for title, row in cells.items()
    }


def real_families(bench: Bench) -> Suites:
    families = reporting_families(bench.suites)
    return {name: tables for name, tables in families.items() if not name.startswith("made up")}


def searches(bench: Bench, tables: Sequence[Table]) -> Iterator[OpenSearch]:
    """`bench.replays` of them, spread evenly over the tasks."""
    for index, table in enumerate(tables[: bench.replays]):
        surrogate, budget = Surrogate(table), budgeted(table).budget or 1
        for seed in range(index, bench.replays, len(tables)):
            yield OpenSearch(surrogate, task_seed(table, seed), budget, **bench.options)


def _family(bench: Bench, tables: Sequence[Table]) -> Results:
    results = defaultdict(list)
    for search in searches(bench, tables):
        curves = {
            "DABO": search.dabo(),
            "TPE": search.tpe(),
            "good": search.dabo(baseline=search.config_at(0, 0.1)),
            "poor": search.dabo(baseline=search.config_at(0.9, 1)),
        } | {f"constrained {arm}": curve for arm, curve in search.constrained().items()}
        steps = np.arange(1, POINTS + 1) * search.budget // POINTS
        for arm, regret in curves.items():
            results[arm].append(np.r_[1, regret][np.minimum(steps, len(regret))])
    return {arm: np.array(values) for arm, values in results.items()}


def _share_to(level: float, regrets: np.ndarray) -> float:
    return first_at(level, regrets.mean(0)) / POINTS


def _plain(result: Results) -> dict[str, Any]:
    ours, theirs = result["DABO"], result["TPE"]
    return {
        "Replays": len(ours),
        "Area / TPE's": paired_ratio(ours.mean(1), theirs.mean(1)),
        "Budget to TPE's final": _share_to(theirs[:, -1].mean(), ours),
    }


def _baseline(result: Results) -> dict[str, Any]:
    level = result["DABO"][:, POINTS // 2 - 1].mean()
    arms = {"No baseline": "DABO", "Best tenth": "good", "Worst tenth": "poor"}
    shares = {f"{title}: budget": _share_to(level, result[arm]) for title, arm in arms.items()}
    return shares | {f"{title}: area": float(result[arm].mean()) for title, arm in arms.items()}


def _constraints(result: Results) -> dict[str, Any]:
    ours = result["constrained DABO"]
    row: dict[str, Any] = {"Final": float(ours[:, -1].mean())}
    for arm, title in (("filtered", "filtering's"), ("TPE", "constrained TPE's")):
        theirs = result[f"constrained {arm}"]
        row[f"Final / {title}"] = paired_ratio(ours[:, -1], theirs[:, -1])
        row[f"Area / {title}"] = paired_ratio(ours.mean(1), theirs.mean(1))
    return row
