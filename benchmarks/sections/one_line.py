"""The README's line, with no budget and no `max_t`, beside ASHA on a surrogate of each family."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dabo.benchmarks.bench import Bench
from dabo.benchmarks.data.table import Table
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.replay.scores import paired_ratio
from dabo.benchmarks.sections.open_space import real_families, searches

SAMPLES = (24, 64)


def measure(bench: Bench) -> Figures:
    results = {name: _family(bench, tables) for name, tables in real_families(bench).items()}
    results["all"] = np.concatenate(list(results.values()))
    return {"one-line": [{"Family": name} | _cells(found) for name, found in results.items()]}


def _family(bench: Bench, tables: Sequence[Table]) -> np.ndarray:
    """[replays, samples, DABO and ASHA, steps as a share of ten trials and final regret]"""
    return np.array(
        [
            [
                [(len(regret) / search.budget, regret[-1]) for regret in both]
                for both in ((search.one_line(count), search.asha(count)) for count in SAMPLES)
            ]
            for search in searches(bench, tables)
        ]
    )


def _cells(found: np.ndarray) -> dict[str, Any]:
    cells: dict[str, Any] = {"Replays": len(found)}
    for index, count in enumerate(SAMPLES):
        steps, regrets = found[:, index].T
        cells[f"{count}: steps / ASHA's"] = paired_ratio(*steps)
        cells[f"{count}: regret"], cells[f"{count}: ASHA's"] = regrets.mean(1).tolist()
    return cells
