"""An experiment that a release began is restored by this code, from Tune's pickle of it."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from dabo import read_record

ROOT = Path(__file__).parents[2]
EXPERIMENT = """
import math, os, signal, sys, time
from pathlib import Path
from ray import tune
import dabo
from dabo.local_ray import start_ray
from dabo.policy import Policy

kind, folder, home = sys.argv[1:]
assert Path(dabo.__file__).is_relative_to(home), dabo.__file__

class Model(tune.Trainable):
    def step(self):
        with open(f"{folder}/steps", "a") as file:
            file.write(f"{self.trial_id} {self.iteration}\\n")
        return {"loss": (self.config["x"] - 0.3) ** 2 + math.exp(-self.iteration / 3)}
    def save_checkpoint(self, checkpoint_dir):
        return {}
    def load_checkpoint(self, checkpoint):
        pass
    def reset_config(self, new_config):
        return True

class Crash(tune.Callback):
    def on_trial_result(self, *args, **info):
        if len(Path(folder, "steps").read_text().splitlines()) == 14:
            if not Path(folder, "crashed").exists():
                Path(folder, "crashed").touch()
                time.sleep(3)  # Tune copies its state in a thread, and cannot restore half a file
                os.kill(os.getpid(), signal.SIGKILL)

space = {"x": tune.uniform(0, 1), "kind": tune.choice([int, float])}
with start_ray(1):
    if tune.Tuner.can_restore(f"{folder}/run"):
        tuner = tune.Tuner.restore(f"{folder}/run", Model, param_space=space)
    else:
        own = Policy(0.2, -1, 0.1, thrift=0.6) if hasattr(Policy, "thrift") else Policy(growth=0.2)
        policy = own if kind == "searcher" else "default"
        scheduler = dabo.DABOScheduler(max_t=8, budget=40, seed=0, policy=policy)
        if kind == "dalce":
            scheduler = dabo.DALCEScheduler(max_t=8, grace_period=3)
        searcher = scheduler.searcher() if kind == "searcher" else None
        settings = tune.TuneConfig(
            "min", "loss", searcher, scheduler, 6 if kind == "dalce" else 30, reuse_actors=True
        )
        every_step = tune.CheckpointConfig(checkpoint_frequency=1)
        storage = tune.RunConfig("run", folder, checkpoint_config=every_step, callbacks=[Crash()])
        tuner = tune.Tuner(Model, param_space=space, tune_config=settings, run_config=storage)
    results = tuner.fit()
assert not results.errors and results.get_best_result().metrics["training_iteration"] == 8
"""


@pytest.fixture(scope="module", params=["2ab1925", "9d58b6c", "c8f3ce7"])
def release(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", request.param], cwd=ROOT, capture_output=True)
    assert archive.returncode == 0, f"this test needs a clone that holds commit {request.param}"
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["pool", "searcher", "dalce"])
def test_a_released_experiment_is_restored(release, kind, tmp_path):
    def run(home):
        command = [sys.executable, "-c", EXPERIMENT, kind, tmp_path, home]
        environment = os.environ | {"PYTHONPATH": str(home), "TUNE_GLOBAL_CHECKPOINT_S": "0"}
        return subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True)

    for _ in range(3):  # Tune now and then copies its state while that is still empty
        shutil.rmtree(tmp_path)
        tmp_path.mkdir()
        begun = run(release)
        assert begun.returncode == -signal.SIGKILL, begun.stderr[-4000:]
        if all(path.stat().st_size for path in tmp_path.glob("run/*state*")):
            break
    before = None if kind == "dalce" else read_record(tmp_path / "run")

    restored = run(ROOT)
    assert restored.returncode == 0, restored.stderr[-4000:]
    steps = (tmp_path / "steps").read_text().splitlines()
    assert 14 < len(set(steps)) >= len(steps) - 2
    if before:
        after = read_record(tmp_path / "run")
        assert "DABO:" not in restored.stderr
        assert (before.spent, after.spent) == (14, 40)
        assert after.decisions[: len(before.decisions)] == before.decisions
        for old, new in zip(before.trials, after.trials, strict=False):
            assert (new.id, new.reports[: len(old.reports)]) == (old.id, old.reports)
