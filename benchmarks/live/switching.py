"""What pausing and resuming cost on real Ray, with 2-second steps and trials of 50."""

import statistics
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.search import BasicVariantGenerator

from dabo.benchmarks.live import hartmann
from dabo.local_ray import start_ray

STEP_SECONDS = 2.0
MAX_T = 50


def train(config: dict[str, Any]) -> None:
    curve, done = hartmann.Curves(MAX_T, seed=0).row(config).curve.tolist(), 0
    if checkpoint := tune.get_checkpoint():
        with checkpoint.as_directory() as folder:
            done = int(Path(folder, "step").read_text())
    for step in range(done + 1, MAX_T + 1):
        time.sleep(STEP_SECONDS)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "step").write_text(str(step))
            checkpoint = tune.Checkpoint.from_directory(folder)
            tune.report({"loss": curve[step - 1]}, checkpoint=checkpoint)


def measure(reuse_actors: bool, budget: int, workers: int) -> dict[str, Any]:
    from dabo.schedulers.tune import DABOScheduler  # not for the workers, which import this file

    scheduler = DABOScheduler("loss", "min", max_t=MAX_T, budget=budget, seed=0)
    with start_ray(workers), tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        tune.run(
            train,
            config=hartmann.SPACE,
            num_samples=64,
            scheduler=scheduler,
            search_alg=BasicVariantGenerator(random_state=0),
            reuse_actors=reuse_actors,
            storage_path=folder,
            verbose=0,
        )
    # A successor is chosen as the pause begins, so this wait covers the save and the restore.
    waits = [
        [
            next(report.time for report in trial.reports if report.time > start)
            - start
            - STEP_SECONDS
            for start in trial.starts
        ]
        for trial in scheduler.record.trials
    ]
    resumes = [wait for trial in waits for wait in trial[1:]]
    training = scheduler.record.spent * STEP_SECONDS
    return {
        "steps": scheduler.record.spent,
        "trials_started": sum(map(bool, waits)),
        "resumes": len(resumes),
        "median_seconds_per_resume": statistics.median(resumes) if resumes else None,
        "share_of_run_without_first_starts": sum(resumes) / (training + sum(resumes)),
        "seconds_in_first_starts": sum(trial[0] for trial in waits if trial),
    }
