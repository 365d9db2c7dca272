"""Proposals from the whole space against Tune's random samples, at the same budget."""

import statistics
from typing import Any

from dabo._space.space import Space
from dabo.benchmarks.live import hartmann
from dabo.benchmarks.replay.backend import SimulatedBackend
from dabo.benchmarks.replay.simulation import Setup, play

MAX_T = 20
ARMS = {"searcher": None, "pool of 64": 64, "pool of 1,000": 1000}


def measure(budget: int, seeds: int, first_seed: int = 0) -> dict[str, Any]:
    regrets = {
        arm: [_winners_regret(samples, budget, first_seed + run) for run in range(seeds)]
        for arm, samples in ARMS.items()
    }
    return {
        arm: {"mean": statistics.fmean(values), "sd": statistics.pstdev(values), "each": values}
        for arm, values in regrets.items()
    }


def _winners_regret(samples: int | None, budget: int, seed: int) -> float:
    curves, setup = hartmann.Curves(MAX_T, seed), Setup(budget)
    rows, space = (curves.sample(samples), None) if samples else ([], Space(hartmann.SPACE))
    backend = SimulatedBackend(
        rows, setup, space=space, train=curves.row, mode="min", max_t=MAX_T, seed=seed
    )
    winner = min(play(backend.rows, backend, setup), key=lambda step: step.value)
    return hartmann.regret(backend.rows[winner.row].config)
