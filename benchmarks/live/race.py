"""DABO against ASHA on real Ray and real training, with the same wall-clock time."""

import math
import runpy
import statistics
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import BasicVariantGenerator
from ray.tune.stopper import TimeoutStopper

from dabo.local_ray import start_ray
from dabo.schedulers.tune import DABOScheduler

WARM_UP_SECONDS = 8
SHARES = 100


class _BestInTime(tune.Callback):
    """The clock starts before the scheduler is built, so that every overhead is on it."""

    def __init__(self, seconds: float) -> None:
        self._began, self._seconds = time.monotonic(), seconds
        self.best, self.steps = math.inf, 0
        self.by_share = np.full(SHARES, math.inf)
        """The best loss after each hundredth of the time."""

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        if (share := (time.monotonic() - self._began) / self._seconds) < 1:
            self.best, self.steps = min(self.best, result["loss"]), self.steps + 1
            self.by_share[int(share * SHARES) :] = self.best


def measure(
    example: Path, seconds: float, seeds: Iterable[int], workers: int, rivals: Sequence[str]
) -> dict[str, Any]:
    """`example` defines SPACE, EPOCHS, load_data and a trainable that reports "loss".

    `rivals` may hold "dabo", and "dabo_choosing" for `propose=False`.
    """
    names = runpy.run_path(str(example))
    methods = ["asha", *rivals]
    runs: dict[str, list[_BestInTime]] = {method: [] for method in methods}
    with start_ray(workers, log_to_driver=False), redirect_stdout(sys.stderr):
        # A process's first experiment spends seconds on Tune's own imports.
        _race(names, "asha", min(seconds, WARM_UP_SECONDS), 0, workers)
        for seed in seeds:
            first = seed % len(methods)  # none always goes first
            for method in methods[first:] + methods[:first]:
                run = _race(names, method, seconds, seed, workers)
                print(f"seed {seed} {method}: loss {run.best:.5f} after {run.steps} steps")
                runs[method].append(run)
    figures: dict[str, Any] = {method: _spread(each) for method, each in runs.items()}
    for method in rivals:
        means = np.mean([run.by_share for run in runs[method]], axis=0)
        level = np.flatnonzero(means <= figures["asha"]["mean_loss"]).tolist()
        figures[method]["share_of_time_to_ashas_final"] = (level[0] + 1) / SHARES if level else None
        pairs = zip(runs[method], runs["asha"], strict=True)
        figures[f"seeds_won_by_{method}"] = sum(dabo.best < asha.best for dabo, asha in pairs)
    return figures


def _race(
    names: dict[str, Any], method: str, seconds: float, seed: int, workers: int
) -> _BestInTime:
    trainable = names.get("train") or names["Regressor"]
    trainable = tune.with_parameters(trainable, data=names["load_data"]())
    max_t, scorer = names["EPOCHS"], _BestInTime(seconds)
    # `time_budget_s` would count from Tune's first turn, seconds after the scorer's clock began.
    time_budget = TimeoutStopper(seconds)
    time_budget.stop_all()
    scheduler = (
        ASHAScheduler(max_t=max_t, grace_period=1, reduction_factor=3)
        if method == "asha"
        else DABOScheduler(max_t=max_t, seed=seed, propose=method == "dabo")
    )
    # The limit spares ASHA the 200 trials that Tune would otherwise prepare ahead.
    search_alg = BasicVariantGenerator(random_state=seed, max_concurrent=workers)
    with tempfile.TemporaryDirectory() as folder:
        tune.run(
            trainable,
            config=names["SPACE"],
            metric="loss",
            mode="min",
            scheduler=scheduler,
            search_alg=search_alg,
            num_samples=-1,
            stop=time_budget,
            reuse_actors=True,
            callbacks=[scorer],
            storage_path=folder,
            raise_on_failed_trial=False,
            verbose=0,
        )
    return scorer


def _spread(runs: list[_BestInTime]) -> dict[str, Any]:
    losses = [run.best for run in runs]
    return {
        "mean_loss": statistics.fmean(losses),
        "sd": statistics.pstdev(losses),
        "losses": losses,
        "steps": [run.steps for run in runs],
    }
