"""Each family's reporting tasks in each way of running, paired with the peers on the same pools."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dabo.benchmarks.bench import Bench
from dabo.benchmarks.data.table import Table
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.replay.methods import Method
from dabo.benchmarks.replay.runner import Plan
from dabo.benchmarks.replay.scores import estimate, paired_ratio
from dabo.benchmarks.replay.simulation import Setup, Trace
from dabo.benchmarks.suites import Suites

FULL_TRIALS = 10
POOL_SHARE = 0.6
WORKERS = 8
PARALLEL = f"{WORKERS} workers"
SAMPLES = (24, 64)
MADE_UP = "shapes"
"""This table's kinds of task have nothing in common, so each counts as a family."""


def budgeted(table: Table, trials: float = FULL_TRIALS) -> Setup:
    steps = np.mean([len(row.curve) for row in table.rows if not row.diverged] or table.max_t)
    return Setup(round(trials * steps), pool=max(1, round(POOL_SHARE * len(table.rows))))


def stop_only(table: Table) -> Setup:
    return replace(budgeted(table), checkpoint_every=0)


def in_parallel(table: Table) -> Setup:
    step_seconds = float(np.median([row.seconds_of(1) for row in table.rows]))
    return replace(budgeted(table), workers=WORKERS, switch_seconds=step_seconds)


def measure(bench: Bench) -> Figures:
    families = reporting_families(bench.suites)
    pairs = {name: dict(_pairs(bench, tables)) for name, tables in families.items()}
    each = list(pairs.values())
    pairs["all"] = {key: np.hstack([family[key] for family in each]) for key in each[0]}
    return {
        "everyday": [
            {"Family": name, "Replays": pair["One worker"].shape[1]}
            | dict(zip(("Area", "Best peer's"), pair["One worker"].mean(1).tolist(), strict=True))
            | {key: paired_ratio(*pair[key]) for key in ("One worker", "No checkpoints", PARALLEL)}
            for name, pair in pairs.items()
        ],
        "everyday-no-budget": [
            {"Family": name} | dict(_no_budget_cells(pair)) for name, pair in pairs.items()
        ],
    }


def reporting_families(suites: Suites) -> Suites:
    families = defaultdict(list)
    for suite, tables in suites.items():
        for table in [table for table in tables if not table.tuning] or tables:
            kind = table.name.removeprefix(f"{suite}_").rpartition("_")[0].replace("_", " ")
            families[f"made up: {kind}" if suite == MADE_UP else suite].append(table)
    return dict(families)


def _pairs(bench: Bench, tables: Sequence[Table]) -> Iterator[tuple[str, np.ndarray]]:
    """Each figure as [DABO and its peer, replays]."""

    def areas(method: Method, setup: Callable[[Table], Setup]) -> np.ndarray:
        replays = _replays(bench, tables, method, setup)
        return np.array([trace.regret_over(terms.budget or 1).mean() for trace, terms in replays])

    def outcomes(method: Method, samples: int) -> list[tuple[int, float]]:
        replays = _replays(bench, tables, method, lambda table: Setup(budget=None, pool=samples))
        return [(len(trace.rows), trace.regret[-1]) for trace, _ in replays]

    # Neither peer ever pauses, so one replay of theirs serves with checkpoints and without.
    both = (bench.dabo, Method("asha"))
    peer = min((areas(Method(name), budgeted) for name in ("asha", "tpe-halving")), key=np.mean)
    yield "One worker", np.stack([areas(bench.dabo, budgeted), peer])
    yield "No checkpoints", np.stack([areas(bench.dabo, stop_only), peer])
    yield PARALLEL, np.stack([areas(method, in_parallel) for method in both])
    for samples in SAMPLES:
        found = np.array([outcomes(method, samples) for method in both])
        yield f"{samples}: steps", found[..., 0]
        yield f"{samples}: regret", found[..., 1]


def _no_budget_cells(pair: dict[str, np.ndarray]) -> Iterator[tuple[str, Any]]:
    for samples in SAMPLES:
        ours, asha = pair[f"{samples}: steps"]
        yield f"{samples}: steps / ASHA's", estimate((ours / asha)[None])
        regrets = pair[f"{samples}: regret"].mean(1).tolist()
        yield from zip((f"{samples}: regret", f"{samples}: ASHA's"), regrets, strict=True)


def _replays(
    bench: Bench, tables: Sequence[Table], method: Method, setup: Callable[[Table], Setup]
) -> list[tuple[Trace, Setup]]:
    """`bench.replays` of them, spread evenly over the tasks. A seed draws its own pool."""
    seeds = [len(range(at, bench.replays, len(tables))) for at in range(len(tables))]
    plans = [Plan([t], method, count, setup(t)) for t, count in zip(tables, seeds, strict=True)]
    results = zip(bench.runner.run(plans), plans, strict=True)
    return [(trace, plan.setup) for (traces,), plan in results for trace in traces]
