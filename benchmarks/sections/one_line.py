"""The README's line, with no budget and no `max_t`, beside ASHA on a surrogate of each family."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dabo.benchmarks.bench import Bench
from dabo.benchmarks.data.table import Table
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.replay.open_space import OpenSearch
from dabo.benchmarks.replay.scores import estimate, ratio
from dabo.benchmarks.replay.simulation import Setup, unchanged
from dabo.benchmarks.sections.open_space import real_families, searches

SAMPLES = (24, 64)
SETUPS = {"one-line": unchanged(Setup(None)), "one-line-checkpoints": Setup(None)}
_MOST_TASKS = 4
"""Of a family. Fitting a surrogate costs more than searching it."""
_ASHA_DRAWS = 10
"""ASHA's replays are cheap, so each of DABO's is paired with the mean of so many."""


def measure(bench: Bench) -> Figures:
    results = {name: _family(bench, tables) for name, tables in real_families(bench).items()}
    results["all"] = np.concatenate(list(results.values()))
    return {
        title: [{"Family": name} | _cells(found[:, place]) for name, found in results.items()]
        for place, title in enumerate(SETUPS)
    }


def outcome(search: OpenSearch, samples: int, setup: Setup) -> np.ndarray:
    """[DABO and ASHA, steps as a share of ten trials and final regret]"""
    ours = [search.one_line(samples, setup)]
    theirs = [search.asha(samples, setup, draw) for draw in range(_ASHA_DRAWS)]
    return np.array(
        [np.mean([(len(r) / search.budget, r[-1]) for r in each], 0) for each in (ours, theirs)]
    )


def _family(bench: Bench, tables: Sequence[Table]) -> np.ndarray:
    """[replays, setups, samples, 2, 2]"""
    return np.array(
        [
            [[outcome(search, count, setup) for count in SAMPLES] for setup in SETUPS.values()]
            for search in searches(bench, tables[:_MOST_TASKS])
        ]
    )


def _cells(found: np.ndarray) -> dict[str, Any]:
    cells: dict[str, Any] = {"Replays": len(found)}
    for index, count in enumerate(SAMPLES):
        steps, regrets = found[:, index].T
        cells[f"{count}: steps / ASHA's"] = ratio(*steps.mean(1))
        cells[f"{count}: regret"] = estimate(regrets[:1])
        cells[f"{count}: ASHA's"] = float(regrets[1].mean())
    return cells
