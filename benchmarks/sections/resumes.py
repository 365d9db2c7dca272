"""Real training, whose checkpoints are whole or hold only the weights."""

import math
import warnings
from typing import Any

import numpy as np
import torch
from ray import tune
from sklearn.datasets import make_friedman1
from sklearn.preprocessing import scale
from torch import nn

from dabo._history.events import Config
from dabo._space.space import Space
from dabo.benchmarks.bench import Bench
from dabo.benchmarks.data.table import Row
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.replay.backend import SimulatedBackend
from dabo.benchmarks.replay.runner import in_parallel
from dabo.benchmarks.replay.scores import estimate
from dabo.benchmarks.replay.simulation import Setup, play

EPOCHS, SAMPLES = 30, 64
_TRAINING, _HELD_OUT, _BATCH = 512, 256, 64
SPACE = {
    "lr": tune.loguniform(1e-3, 0.3),
    "weight_decay": tune.loguniform(1e-6, 0.1),
    "one_minus_beta1": tune.loguniform(0.02, 0.5),
    "width": tune.lograndint(8, 65),
}
ARMS: dict[str, dict[str, Any]] = {
    "Whole": {"whole": True},
    "Weights only": {},
    "Weights only, always pausing": {"watches_resumes": False},
    "Weights only, `pause=False`": {"pause": False},
}


class Training:
    """A perceptron under AdamW with a cosine schedule, on Friedman's first function."""

    def __init__(self, config: Config, seed: int) -> None:
        inputs, targets = make_friedman1(_TRAINING + _HELD_OUT, 5, random_state=seed)
        self._data = torch.tensor(scale(np.c_[inputs, targets]), dtype=torch.float32)
        self._config, width = config, config["width"]
        torch.manual_seed(seed)
        self._model = nn.Sequential(nn.Linear(5, width), nn.Tanh(), nn.Linear(width, 1))
        self.restart_optimiser()

    def restart_optimiser(self) -> None:
        config = self._config
        self._optimiser = torch.optim.AdamW(
            self._model.parameters(),
            config["lr"],
            (1 - config["one_minus_beta1"], 0.999),
            weight_decay=config["weight_decay"],
            fused=True,
        )
        self._schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self._optimiser, EPOCHS)

    def epoch(self) -> float:
        for batch in self._data[torch.randperm(_TRAINING)].split(_BATCH):
            self._optimiser.zero_grad()
            self._loss(batch).backward()
            self._optimiser.step()
        self._schedule.step()
        return self._loss(self._data[_TRAINING:]).item()

    def _loss(self, batch: torch.Tensor) -> torch.Tensor:
        return nn.functional.mse_loss(self._model(batch[:, :-1]), batch[:, -1:])


class TrainingBackend(SimulatedBackend):
    """Trains each step just before the simulation reads it."""

    def __init__(
        self, seed: int, whole: bool = False, watches_resumes: bool = True, **options: Any
    ) -> None:
        self._seed, self._whole, self._trainings = seed, whole, dict[int, Training]()
        terms: dict[str, Any] = {"max_t": EPOCHS, "samples": SAMPLES, "seed": seed}
        terms["space"] = Space(SPACE)
        super().__init__(
            [], Setup(None), train=lambda config: Row(config, np.zeros(EPOCHS)), **terms | options
        )
        if not watches_resumes:  # with nothing expected, no report is a surprise
            self._driver.pausing.got_job = lambda index: None  # type: ignore[method-assign]

    def next_row(self) -> int | None:
        if (row := super().next_row()) is not None:
            if row not in self._trainings:
                self._trainings[row] = Training(self.rows[row].config, self._seed)
            elif not self._whole:
                self._trainings[row].restart_optimiser()
            self.rows[row].curve[self.state.trials[row].step] = self._trainings[row].epoch()
        return row

    def report(self, row: int, step: int, value: float, last: bool) -> bool:
        if (goes_on := super().report(row, step, value, last)) and not last:
            self.rows[row].curve[step] = self._trainings[row].epoch()
        return goes_on


def outcome(seed: int, options: dict[str, Any]) -> tuple[float, int, bool]:
    """The logarithm of the winner's loss, the steps spent, and whether harm was noticed."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "DABO: ")
        backend = TrainingBackend(seed, **options)
        steps = len(list(play(backend.rows, backend, Setup(None))))
    assert backend.state.winner
    return math.log(backend.state.winner.value), steps, backend.state.settings.resumes_harm


def measure(bench: Bench) -> Figures:
    seeds = range(bench.replays)
    calls = {(arm, s): (s, ARMS[arm] | bench.options) for arm in ARMS for s in seeds}
    found = dict(in_parallel(outcome, calls, bench.runner.jobs, "Training"))
    results = {arm: np.array([found[arm, seed] for seed in seeds]) for arm in ARMS}
    return {
        "resumes": [
            {
                "Checkpoint": arm,
                "Searches": len(own),
                "Log of the loss / the first row's": estimate((own - results["Whole"])[None, :, 0]),
                "Steps": float(own[:, 1].mean()),
                "Harm noticed": float(own[:, 2].mean()),
            }
            for arm, own in results.items()
        ]
    }
