"""Wrote `data/`. It runs only on commit 2ab1925: `PYTHONPATH=CHECKOUT python write_files.py`."""

import json
import pickle
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from dabo.checkpoints import save_weights
from dabo.curve_network import CDPFN, CurveNetworkConfig
from dabo.network import DAPFN, NetworkConfig
from dabo.space import Space
from dabo.training.loop import Optimisation, train
from dabo.training.tables import write_table
from ray import tune

from dabo import Study, extrapolate
from dabo.policy import Policy

DATA = Path(__file__).parent / "data"
expected = {}

space = {
    "x": tune.uniform(0, 1),
    "lr": tune.qloguniform(0.001, 1, 0.001),
    "net": {"depth": tune.randint(1, 5), "act": tune.choice(["relu", None]), "shape": (2, 3)},
    "width": tune.qrandint(16, 128, 16),
    "shift": tune.randn(0, 2),
    "norm": tune.grid_search([True, False]),
}
count = {"count": tune.sample_from(len)}
(DATA / "space.pkl").write_bytes(pickle.dumps(Space(space | count)))
expected["space"] = [Space(space).sample(np.random.default_rng(seed)) for seed in range(5)]
policy = Policy(alpha=0.1, log_margin=-1, margin_slope=0.1, thrift=0.5)
study = Study(space, "max", max_t=6, budget=60, seed=3, policy=policy, log_scale=True)
study.switch_seconds = 0.5
earlier = study.add(study.trials[0].config | {"x": 0.9})
study.tell(earlier, 2, 0.4)
study.finish(earlier)
for turn in range(16):
    job = study.ask()
    if turn == 5:
        study.tell(job.trial, job.start + 1, float("nan"))
    elif turn == 9:
        study.fail(job.trial)
    elif turn < 15:  # the last job is still out
        for step in range(job.start + 1, job.stop + 1):
            study.tell(job.trial, step, 2 - (job.config["x"] - 0.3) ** 2 - 1 / step, seconds=0.25)
    if turn == 7:
        study.kill(job.trial, "by hand")
study.save(DATA / "study.json")
expected["study"] = {
    "trials": [vars(trial) for trial in study.trials],
    "decisions": [vars(decision) for decision in study.decisions],
    "best": vars(study.best),
    "spent": study.spent,
}

torch.manual_seed(0)
for kind, build, config in [
    ("da-pfn", DAPFN, NetworkConfig(width=8, layers=3, heads=2, bins=10)),
    ("cd-pfn", CDPFN, CurveNetworkConfig(width=8, layers=1, heads=2, bins=16)),
]:
    save_weights(DATA / f"{kind}.safetensors", kind, asdict(config), build(config))
study = Study(candidates=[{"x": x} for x in range(4)], max_t=9, model=DATA / "da-pfn.safetensors")
for trial in range(3):
    study.tell(trial, 1, 1.0 + trial)
    study.tell(trial, 2, 0.5 + trial)
expected["da-pfn"] = [study.forecast(trial, 9).median for trial in range(4)]
expected["cd-pfn"] = extrapolate(
    [3, 2, 1.5], 9, mode="min", model=DATA / "cd-pfn.safetensors"
).median

rows = [
    {"task": "toy", "config": json.dumps({"x": x}), "mode": "min", "curve": [x + 1, x + 0.5, x]}
    for x in range(12)
]
write_table(DATA / "curves.parquet", "curves", pd.DataFrame(rows))


class Line:
    def loss(self, network, generator):
        inputs = torch.randn(8, 2, generator=generator)
        return (network(inputs)[:, 0] - inputs.sum(1)).square().mean()

    def validate(self, network):
        return {}


def interrupt(step):
    if step == 5:
        raise InterruptedError


settings = Optimisation(steps=8, learning_rate=0.1, average=0.5, checkpoint_every=4)
torch.manual_seed(0)
try:
    train(torch.nn.Linear(2, 1), Line(), settings, DATA / "training", interrupt)
except InterruptedError:
    for log in (DATA / "training").glob("events.*"):
        log.unlink()
torch.manual_seed(0)
whole = torch.nn.Linear(2, 1)
train(whole, Line(), settings, Path.cwd() / "whole")
expected["training"] = whole.weight[0].tolist()
(DATA / "expected.json").write_text(json.dumps(expected))
