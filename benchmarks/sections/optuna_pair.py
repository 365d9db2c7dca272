"""`DABOSampler` with `DABOPruner`, beside TPE with halving, on a surrogate of each family."""

import numpy as np

from dabo.benchmarks.bench import Bench
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.replay.open_space import OpenSearch
from dabo.benchmarks.replay.scores import paired_ratio
from dabo.benchmarks.sections.open_space import real_families, searches


def measure(bench: Bench) -> Figures:
    results = {
        name: np.array([outcome(search) for search in searches(bench, tables)])
        for name, tables in real_families(bench).items()
    }
    results["all"] = np.concatenate(list(results.values()))
    return {
        "optuna-pair": [
            {
                "Family": name,
                "Replays": len(found),
                "Final": float(found[:, 0, 0].mean()),
                "Final / TPE's": paired_ratio(*found[..., 0].T),
                "Area / TPE's": paired_ratio(*found[..., 1].T),
            }
            for name, found in results.items()
        ]
    }


def outcome(search: OpenSearch) -> list[tuple[float, float]]:
    """The final regret and the area: the pair's, and then TPE's."""
    regrets = (search.optuna(pair=pair) for pair in (True, False))
    return [(regret[-1], regret.mean()) for regret in regrets]
