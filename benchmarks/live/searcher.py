"""Proposals from the whole space against Tune's random samples, at the same budget."""

import statistics
import tempfile
from pathlib import Path
from typing import Any

from dabo.benchmarks.live import hartmann
from dabo.benchmarks.live.simulated_tune import SimulatedTune, simulated_workers
from dabo.schedulers.tune.settings import Settings

MAX_T = 20
ARMS = {"searcher": None, "pool of 64": 64, "pool of 1,000": 1000}


def measure(budget: int, seeds: int, first_seed: int = 0) -> dict[str, Any]:
    with simulated_workers(1):
        regrets = {
            arm: [_winners_regret(samples, budget, first_seed + run) for run in range(seeds)]
            for arm, samples in ARMS.items()
        }
    return {
        arm: {"mean": statistics.fmean(values), "sd": statistics.pstdev(values), "each": values}
        for arm, values in regrets.items()
    }


def _winners_regret(samples: int | None, budget: int, seed: int) -> float:
    settings = Settings("loss", "min", max_t=MAX_T, budget=budget, seed=seed)
    with tempfile.TemporaryDirectory() as folder:
        tune = SimulatedTune(hartmann.SPACE, samples, settings, Path(folder))
        for _ in tune.play(hartmann.Curves(MAX_T, seed)):
            pass
    best = tune.run.ledger.record.best()
    assert best is not None
    return hartmann.regret(best[0].config)
