"""Wrote `data/2`. It runs only on commit 9d58b6c: `PYTHONPATH=CHECKOUT python write_files_2.py`."""

import json
import pickle
import shutil
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

from ray import tune

from dabo import DABOScheduler, Study
from dabo.local_ray import start_ray
from dabo.policy import POLICIES

DATA = Path(__file__).parent / "data" / "2"
SPACE = {"x": tune.uniform(0, 1), "epochs": tune.randint(3, 6)}
ARGUMENTS = {"max_t": "epochs", "budget": 14, "seed": 1, "bounds": (0, None)}
ARGUMENTS |= {"baseline": {"x": 0.5}, "constraints": ["ms <= 8"]}


def facts(record):
    trials = [[t.config, t.steps, t.values, t.status, t.charged, t.reason] for t in record.trials]
    best = record.winner if hasattr(record, "winner") else record.own_incumbent
    decisions = list(map(asdict, record.decisions))
    return {"trials": trials, "decisions": decisions, "best": [best.trial, best.step, best.value]}


def train(config):
    for epoch in range(config["epochs"]):
        tune.report({"loss": config["x"] + 1 / (epoch + 1), "ms": 10 * config["x"], "epoch": epoch})


if __name__ == "__main__":
    policies = {name: replace(policy, growth=0.2) for name, policy in POLICIES.items()}
    (DATA / "policies.pkl").write_bytes(pickle.dumps(policies))
    study = Study(SPACE, policy=policies["default"], **ARGUMENTS)
    study.switch_seconds = 3.0
    while study.spent < 10 and (job := study.ask()):
        for step in range(job.start + 1, job.stop + 1):
            x = job.config["x"]
            study.tell(job.trial, step, x + 1 / step, seconds=1, metrics={"ms": 10 * x})
    study.ask()
    study.save(DATA / "study.json")
    scheduler = DABOScheduler(time_attr="epoch", warm_start=DATA / "study.json", **ARGUMENTS)
    with tempfile.TemporaryDirectory() as folder, start_ray(1):
        options = {"storage_path": folder, "name": "run", "reuse_actors": True, "verbose": 0}
        goal = {"metric": "loss", "mode": "min", "num_samples": 5}
        tune.run(train, config=SPACE, scheduler=scheduler, **goal, **options)
        shutil.copytree(f"{folder}/run/dabo", DATA / "record" / "dabo")
    expected = {"study": facts(study.record), "record": facts(scheduler.record)}
    (DATA / "expected.json").write_text(json.dumps(expected))
