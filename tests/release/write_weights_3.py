"""Writes `data/3`'s weights and training checkpoint. Run it with commit c8f3ce7 on the path."""

import json
import shutil
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import torch

from dabo import Study
from dabo._models.dapfn.network import DAPFN, KIND, NetworkConfig
from dabo._storage.weights import save_weights
from dabo.training.pipeline.loop import Optimisation

CONFIG = NetworkConfig(width=4, layers=2, heads=1, bins=20)
SETTINGS = Optimisation(steps=2, learning_rate=1e-6)


def medians(model, folder):
    """Of a search with an earlier run, so that every layer has a part in them."""
    pool, warm = [{"x": x} for x in range(6)], {}
    for name in ("earlier", "later"):
        study = Study(candidates=pool, max_t=9, model=model, log_scale=False, **warm)
        for trial in range(4):
            for step in range(1, 10 - 2 * trial):
                study.tell(trial, step, trial + 1 / step)
        study.save(folder / name)
        warm = {"warm_start": folder / name}
    return [study.forecast(trial, 9).median for trial in range(1, 6)]


if __name__ == "__main__":
    from dabo.training.pipeline.loop import _TrainingState

    data, scratch = Path(sys.argv[1]), Path(tempfile.mkdtemp())
    torch.manual_seed(0)
    network = DAPFN(CONFIG)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.2).data.mul_(8).round_().div_(8)
    save_weights(data / "da-pfn.safetensors", KIND, asdict(CONFIG), network)
    state = _TrainingState(network, SETTINGS, scratch / "state.safetensors")
    state.update()
    state.save()
    shutil.make_archive(str(data / "training"), "xztar", scratch)
    (data / "medians.json").write_text(json.dumps(medians(data / "da-pfn.safetensors", scratch)))
