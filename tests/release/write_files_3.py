"""Wrote `data/3`. It runs only on commit c8f3ce7: `PYTHONPATH=CHECKOUT python write_files_3.py`."""

import json
import pickle
import shutil
import tempfile
from dataclasses import asdict, fields, replace
from pathlib import Path

import numpy as np
from ray import tune

from dabo import DABOScheduler, Study
from dabo.local_ray import start_ray
from dabo.policy import POLICIES

DATA = Path(__file__).parent / "data" / "3"
SPACE = {"x": tune.uniform(0, 1)}
ARGUMENTS = {"max_t": 3, "budget": 30, "seed": 1, "baseline": {"x": 0.5}}
ARGUMENTS |= {"constraints": ["ms <= 9"], "objectives": {"ms": "min"}, "repeat": {"fold": [0, 1]}}
POLICY = replace(POLICIES["default"], growth=0.2, effort=4)


def facts(record):
    trials = [
        [
            t.config,
            t.steps,
            t.values,
            t.status,
            t.charged,
            t.reason,
            t.first,
            [*t.checkpoints.items()],
        ]
        for t in record.trials
    ]
    said = [field.name for field in fields(record.decisions[0])][:6]
    return {
        "trials": trials,
        "decisions": [[getattr(each, name) for name in said] for each in record.decisions],
        "front": [[b.trial, b.config, b.step, b.value, b.metrics.get("ms")] for b in record.front],
        "baseline": record.baseline and asdict(record.baseline),
        "earlier": [[run.best, run.curves] for run in record.earlier_runs],
    }


def reported(config, step):
    return {
        "loss": 1 - config["x"] + abs(step - 2) / 4 + config["fold"] / 8,
        "ms": 10 * config["x"],
    }


def train(config):
    saved = tune.get_checkpoint()
    for step in range(int(Path(saved.path, "step").read_text()) + 1 if saved else 1, 4):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "step").write_text(str(step))
            tune.report(reported(config, step), checkpoint=tune.Checkpoint.from_directory(folder))


if __name__ == "__main__":
    noisy, rng = Study(candidates=[{"x": x} for x in range(4)], max_t=12), np.random.default_rng(0)
    for trial, step in np.ndindex(4, 12):
        noisy.tell(trial, step + 1, 0.5**step + trial / 20 + rng.normal(0, 0.01))
    noisy.save(DATA / "noisy.json")
    study = Study(SPACE, policy=POLICY, warm_start=DATA / "noisy.json", **ARGUMENTS)
    while study.spent < 24 and (job := study.ask()):
        for step in range(job.start + 1, job.stop + 1):
            result = reported(job.config, step)
            study.tell(job.trial, step, result.pop("loss"), seconds=1, metrics=result)
    study.ask()
    study.save(DATA / "study.json")
    scheduler = DABOScheduler(policy=POLICY, delete_checkpoints=True, **ARGUMENTS)
    with tempfile.TemporaryDirectory() as folder, start_ray(1):
        options = {"storage_path": folder, "name": "run", "reuse_actors": True, "verbose": 0}
        goal = {"metric": "loss", "mode": "min", "num_samples": 8}
        tune.run(train, config=SPACE, scheduler=scheduler, **goal, **options)
        shutil.copytree(f"{folder}/run/dabo", DATA / "record" / "dabo")
    (DATA / "scheduler.pkl").write_bytes(pickle.dumps(scheduler))
    records = {"noisy": noisy.record, "study": study.record, "record": scheduler.record}
    expected = {name: facts(record) for name, record in records.items()}
    (DATA / "expected.json").write_text(json.dumps(expected))
