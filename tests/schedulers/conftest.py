"""Real Ray, and trainables that leave a trace of every step that they really train."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import ray
from ray import tune
from ray.tune.search import BasicVariantGenerator

from dabo import DABOScheduler
from dabo._posterior.forecaster import NetworkForecaster
from dabo.local_ray import start_ray

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S"] = "0"


def loss_at(x, step):
    """Lowest near x = 0.3, and falling with the step."""
    return 0.1 + 2 * (x - 0.3) ** 2 + math.exp(-step / 3) * (0.5 + x)


class Lab:
    """Runs experiments in one folder."""

    loss_at = staticmethod(loss_at)

    def __init__(self, folder):
        self.folder = folder
        self.trace = folder / "trace.jsonl"
        self.experiment = str(folder / "experiment")

    def function(self, steps=12, *, every=1, loads=True, report=None, seconds=None, before=None):
        """`every`: steps between checkpoints, 0 for none. `report(config, step)` makes the report;
        `before(config, step)` runs ahead of each step."""
        trace = self.trace

        def train(config):
            start, checkpoint = 0, tune.get_checkpoint()
            if checkpoint and loads:
                with checkpoint.as_directory() as folder:
                    start = int(Path(folder, "step").read_text())
            for step in range(start + 1, steps + 1):
                if before:
                    before(config, step)
                began = time.time()
                time.sleep(seconds(config) if seconds else 0)
                note(trace, tune.get_context().get_trial_id(), step, began)
                metrics = report(config, step) if report else {"loss": loss_at(config["x"], step)}
                if every and step % every == 0:
                    with tempfile.TemporaryDirectory() as folder:
                        Path(folder, "step").write_text(str(step))
                        tune.report(metrics, checkpoint=tune.Checkpoint.from_directory(folder))
                else:
                    tune.report(metrics)

        return train

    def trainable_class(self, *, saves=True, resets=True):
        trace = self.trace

        class Plain(tune.Trainable):
            def setup(self, config):
                self.done = 0

            def step(self):
                self.done += 1
                note(trace, self.trial_id, self.done, time.time())
                return {"loss": loss_at(self.config["x"], self.done)}

        class Saving(Plain):
            def save_checkpoint(self, checkpoint_dir):
                return {"done": self.done}

            def load_checkpoint(self, checkpoint):
                self.done = checkpoint["done"]

        class Resetting(Saving if saves else Plain):
            def reset_config(self, new_config):
                self.done = 0
                return True

        return Resetting if resets else Saving if saves else Plain

    def run(self, trainable, scheduler=None, *, slots=1, **options):
        """`tune.run` with quiet, quick defaults: each slot costs seconds to start."""
        scheduler = scheduler or DABOScheduler(max_t=12, seed=0)
        np.random.seed(0)  # Tune samples from the global generator
        defaults = {
            "config": {"x": tune.uniform(0, 1)},
            "num_samples": 12,
            "metric": "loss",
            "mode": "min",
            "reuse_actors": True,
            "resources_per_trial": {"cpu": 2 / slots},
            "verbose": 0,
            "storage_path": str(self.folder),
            "name": "experiment",
        }
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            analysis = tune.run(trainable, scheduler=scheduler, **{**defaults, **options})
        said = [str(w.message) for w in caught if "/ray/" not in w.filename]
        said = [message for message in said if "DABO" in message or "forecast" in message]
        return Outcome(analysis, scheduler.record, said, self.trained())

    def best_first(self):
        """The best configuration starts first, and must step aside for those promised a report."""
        return BasicVariantGenerator(points_to_evaluate=[{"x": x} for x in (0.27, 0.9, 0.8, 0.7)])

    def steps(self):
        lines = self.trace.read_text().splitlines() if self.trace.exists() else []
        return [json.loads(line) for line in lines]

    def trained(self):
        steps = defaultdict(list)
        for row in self.steps():
            steps[row["trial"]].append(row["step"])
        return dict(steps)

    def most_at_once(self):
        edges = [(row[key], change) for row in self.steps() for key, change in EDGES]
        return max(np.cumsum([change for _, change in sorted(edges)]))


EDGES = (("began", 1), ("ended", -1))


def note(trace, trial, step, began):
    row = {"trial": trial, "step": step, "began": began, "ended": time.time()}
    with trace.open("a") as file:
        file.write(json.dumps(row) + "\n")


@dataclass
class Outcome:
    analysis: tune.ExperimentAnalysis
    record: object
    warnings: list
    trained: dict

    @property
    def actions(self):
        return Counter(decision.action for decision in self.record.decisions)

    @property
    def fates(self):
        return Counter(trial.fate for trial in self.record.trials if not trial.earlier)

    def assert_nothing_wasted_or_lost(self):
        """Each step was trained once and is in the logs and the record. Every trial has trained."""
        for trial in self.record.trials:
            expected = list(range(1, len(self.trained.get(trial.id, [])) + 1))
            if not trial.earlier:
                assert self.trained.get(trial.id, []) == expected
                assert len(trial.reports) == len(expected)
                logged = self.analysis.trial_dataframes.get(trial.id, {})
                assert list(logged.get("training_iteration", [])) == expected
        assert {trial.trial_id for trial in self.analysis.trials} == set(self.trained)
        assert {trial.status for trial in self.analysis.trials} == {"TERMINATED"}


# Workers cannot import this file.
ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])


SHARED_RAY = ExitStack()
"""Starting one costs as much as two tests, so this folder's tests share it."""


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item, nextitem):
    if nextitem is None or nextitem.path.parent != item.path.parent:
        SHARED_RAY.close()


@pytest.fixture
def no_ray():
    SHARED_RAY.close()


@pytest.fixture
def two_cpus():
    """The shared Ray, replaced if a test left it short of CPUs. A run that is cut off withdraws
    its placement groups, whose resources Ray may then never free."""
    deadline = time.monotonic() + 10
    while ray.is_initialized() and time.monotonic() < deadline:
        if ray.available_resources().get("CPU") == 2:
            return
        time.sleep(0.05)
    SHARED_RAY.close()
    SHARED_RAY.enter_context(start_ray(num_cpus=2, num_gpus=1, log_to_driver=False))


@pytest.fixture
def foresight(scripted, monkeypatch):
    """Forecasts that know the lab's curves of 12 steps, for tests that rely on good choices."""
    knows = scripted(lambda config, share: loss_at(config["x"], 12 * share))
    monkeypatch.setattr(NetworkForecaster, "posterior", knows.posterior)


@pytest.fixture
def run_python(tmp_path):
    """Runs Python in an empty folder, where any Ray that it starts sees `cpus` CPUs."""

    def run(*arguments, check=True, cpus=1):
        environment = {**os.environ, "RAY_OVERRIDE_RESOURCES": json.dumps({"CPU": cpus})}
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert not check or done.returncode == 0, done.stderr[-4000:]
        return done

    return run


@pytest.fixture
def bare_lab(tmp_path):
    """For tests that start their own Ray."""
    return Lab(tmp_path)


@pytest.fixture
def lab(bare_lab, two_cpus):
    return bare_lab
