"""CPU time of one decision and of one forecast, beside one pass of a network of ifBO's size."""

import time
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dabo._models.inference import quiet_inference
from dabo._transfer.sources import MOST_RUNS
from dabo.benchmarks.bench import Bench
from dabo.benchmarks.figures import Figures
from dabo.extrapolation import extrapolate
from dabo.logs import Run, Runs
from dabo.study import Study

CANDIDATES = 2000
HYPERPARAMETERS = 7
MAX_T = 50
HISTORIES = (1000, 10_000)
RUNG_SHARES = {1: 0.5, 3: 0.25, 9: 0.15, 27: 0.06, MAX_T: 0.04}
"""How far the trials of a history got: most were dropped early, as in a real search."""
REPEATS = 31


class ReferenceNetwork(nn.Module):
    """ifBO's shape, with one token an observation. Queries attend to the observations only."""

    def __init__(
        self, layers: int = 6, width: int = 512, hidden: int = 1024, bins: int = 1000
    ) -> None:
        super().__init__()
        self.embed = nn.Linear(12, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 4, hidden, activation="gelu") for _ in range(layers)
        )
        self.head = nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, bins))

    def forward(self, observations: Tensor, queries: Tensor) -> Tensor:
        count = len(observations)
        tokens = self.embed(torch.cat([observations, queries]))
        layer: Any
        for layer in self.layers:
            context = tokens[:count]
            tokens = layer.norm1(tokens + layer.self_attn(tokens, context, context)[0])
            tokens = layer.norm2(tokens + layer.linear2(layer.activation(layer.linear1(tokens))))
        return self.head(tokens[count:])


def _median_seconds(action: Callable[[], object], repeats: int) -> float:
    action()  # Loading weights and warming caches happen once in a run.
    seconds = []
    for _ in range(repeats):
        began = time.process_time()
        action()
        seconds.append(time.process_time() - began)
    return median(seconds)


def _reference_seconds() -> float:
    network, tokens = ReferenceNetwork().eval(), torch.zeros(1000, 1, 12)
    with quiet_inference():
        return _median_seconds(lambda: network(tokens, tokens), 3)


def _decision_seconds(observations: int, options: dict[str, Any]) -> float:
    rng = np.random.default_rng(0)
    points = rng.random((CANDIDATES, HYPERPARAMETERS))
    floors = np.square(points - 0.3).mean(axis=1, keepdims=True)
    curves = floors + np.arange(1, MAX_T + 1) ** -(0.2 + points[:, :1])
    curves += rng.normal(0, 0.005, curves.shape)
    configs = [{f"x{index}": x for index, x in enumerate(point)} for point in points.tolist()]
    study = Study(mode="min", max_t=MAX_T, budget=10**6, candidates=configs, seed=0, **options)

    def tell(trial: int, step: int) -> None:
        study.tell(trial, step + 1, curves[trial, step], metrics={"size": points[trial, 1]})

    lengths = rng.choice(list(RUNG_SHARES), CANDIDATES, p=list(RUNG_SHARES.values()))
    history = [(trial, step) for trial in range(CANDIDATES) for step in range(lengths[trial])]
    for trial, step in history[:observations]:
        tell(trial, step)

    def decide() -> None:
        job = study.ask()
        assert job is not None, "the budget and the pool outlast the measurement"
        for step in range(job.start, job.stop):
            tell(job.trial, step)

    return _median_seconds(decide, REPEATS)


def _earlier_run(seed: int) -> Runs:
    steps, runs = np.arange(1.0, MAX_T + 1), list[Run]()
    for point in np.random.default_rng(seed).random((100, HYPERPARAMETERS)):
        config = {f"x{index}": x for index, x in enumerate(point.tolist())}
        runs.append(Run(str(len(runs)), config, steps, np.square(point - 0.3).mean() + 1 / steps))
    return Runs(str(seed), "loss", "min", "step", runs, [])


def measure(bench: Bench) -> Figures:
    curve = (1 - 0.5 / np.arange(1, 16)).tolist()
    reference = _reference_seconds()
    seconds = {"Network of ifBO's size, 1,000 observations and 1,000 queries": reference}
    for count in HISTORIES:
        title = f"DABO decision, {count:,} observations and {CANDIDATES:,} candidates"
        seconds[title] = _decision_seconds(count, bench.options)
    others: dict[str, dict[str, Any]] = {
        "two objectives": {"objectives": {"size": "min"}},
        f"{MOST_RUNS} earlier runs": {"warm_start": list(map(_earlier_run, range(MOST_RUNS)))},
    }
    for title, options in others.items():
        spent = _decision_seconds(HISTORIES[0], bench.options | options)
        seconds[f"As the first of those, with {title}"] = spent
    seconds[f"DA-LCE forecast, {len(curve)} observations"] = _median_seconds(
        lambda: extrapolate(curve, to_step=MAX_T, mode="max"), REPEATS
    )
    return {
        "speed": [
            {"Work": work, "CPU ms": 1000 * spent, "Times faster": reference / spent}
            for work, spent in seconds.items()
        ]
    }
