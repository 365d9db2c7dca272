"""DABO against every peer on one worker."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dabo.benchmarks.bench import Bench
from dabo.benchmarks.data.table import Table
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.plots import plot_curves
from dabo.benchmarks.replay.comparison import Regrets, comparison_rows, regrets_of
from dabo.benchmarks.replay.methods import PEERS, Method
from dabo.benchmarks.replay.scores import estimate, first_at, ranks, ratio
from dabo.benchmarks.replay.simulation import Setup
from dabo.benchmarks.suites import Suites

SLOW_PEER = "asha-cqr"


def measure(bench: Bench) -> Figures:
    figures = compare(bench, bench.suites, "regret")
    if SLOW_PEER in bench.peers and bench.slow_replays:
        figures["slow-peer"] = list(_slow_peer_rows(bench))
    return figures


def compare(bench: Bench, suites: Suites, name: str) -> Figures:
    methods = [bench.dabo, *(Method(peer) for peer in bench.peers if peer != SLOW_PEER)]
    rows: list[dict[str, Any]] = []
    shares: list[dict[str, Any]] = []
    regrets = {}
    for suite, traces in bench.replay(suites, methods).items():
        regrets[suite] = regrets_of(traces, bench.budget)
        rows += comparison_rows(suite, traces, bench.budget)
        shares += _share_rows(suite, suites[suite], regrets[suite])
    plot_curves(bench.out / f"{name}.png", regrets, "Regret", log=True)
    ranked = {suite: ranks(regrets[suite]) for suite in suites}
    plot_curves(bench.out / f"{name}-ranks.png", ranked, "Mean rank")
    return {name: rows, f"{name}-shares": shares}


def _share_rows(suite: str, tables: list[Table], regrets: Regrets) -> Iterator[dict[str, Any]]:
    """DABO's regret as a share of the best peer's, with the tuning tasks apart from the rest."""
    tuning = np.array([table.tuning for table in tables])
    groups = {"all": np.ones_like(tuning)}
    if tuning.any() and not tuning.all():
        groups |= {"tuning": tuning, "others": ~tuning}
    for group, chosen in groups.items():
        peers = {label: regret[chosen] for label, regret in regrets.items()}
        ours = peers.pop("DABO")
        row: dict[str, Any] = {"Suite": suite, "Tasks": f"{group} ({chosen.sum()})"}
        for title, steps in (("Final", slice(-1, None)), ("Area", slice(None))):
            row[title] = estimate(ours[..., steps].mean(axis=-1))
            if peers:
                best = min(regret[..., steps].mean() for regret in peers.values())
                row[f"{title} / best peer's"] = ratio(row[title].mean, best)
        if (asha := peers.get(PEERS["asha"].label)) is not None:
            level = asha[..., -1].mean()
            row["Final / ASHA's"] = ratio(row["Final"].mean, level)
            row["Steps to ASHA's final"] = first_at(level, ours.mean(axis=(0, 1)))
        yield row


def _slow_peer_rows(bench: Bench) -> Iterator[dict[str, Any]]:
    """A few replays of the slow peer, tuning tasks first, beside the others on the same ones."""
    others = [Method(name) for name in bench.peers if name in ("asha", "tpe-halving")]
    methods = [bench.dabo, *others, Method(SLOW_PEER)]
    count = bench.slow_replays
    suites = {
        suite: sorted(tables, key=lambda table: not table.tuning)[:count]
        for suite, tables in bench.suites.items()
    }
    compared = bench.runner.compare(
        suites, methods, Setup(bench.budget), lambda tables, method: count // len(tables)
    )
    for suite, traces in compared.items():
        yield from comparison_rows(suite, traces, bench.budget)
