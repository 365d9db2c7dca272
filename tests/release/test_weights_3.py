"""DA-PFN's weights and training checkpoint of commit c8f3ce7, whose features had no names."""

import json
import runpy
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest

from dabo._models.dapfn.network import DAPFN, KIND
from dabo._storage.weights import save_weights
from dabo.errors import DaboError
from dabo.training.objectives import dapfn
from dabo.training.pipeline.loop import train
from dabo.training.pipeline.stamps import stamp
from dabo.training.priors.parametric import ParametricPrior

DATA = Path(__file__).parent / "data" / "3"
WRITER = runpy.run_path(str(Path(__file__).with_name("write_weights_3.py")))
THEN = json.loads((DATA / "medians.json").read_text())


def test_the_weights_forecast_what_they_did(tmp_path):
    assert WRITER["medians"](DATA / "da-pfn.safetensors", tmp_path) == pytest.approx(THEN, rel=1e-3)


def test_the_checkpoint_goes_on_from_its_step_and_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(dapfn, "VALIDATION_BATCHES", 1)
    shutil.unpack_archive(DATA / "training.tar.xz", tmp_path, filter="data")
    network, steps = DAPFN(WRITER["CONFIG"]), []
    objective = dapfn.TaskObjective([(ParametricPrior(), 1)], ParametricPrior(), tokens=8)
    train(network, objective, WRITER["SETTINGS"], tmp_path, steps.append)
    assert steps == [2]
    save_weights(path := tmp_path / "resumed.safetensors", KIND, asdict(network.config), network)
    assert WRITER["medians"](path, tmp_path) == pytest.approx(THEN, rel=1e-2)


def test_a_work_folder_accepts_settings_that_came_later(tmp_path):
    then = stamp(tmp_path, {"network": {"width": 8}}, "--name")
    assert stamp(tmp_path, {"network": {"width": 8, "regressions": 2}}, "--name") == then
    with pytest.raises(DaboError, match="other settings"):
        stamp(tmp_path, {"network": {"width": 16, "regressions": 2}}, "--name")
