import json
from dataclasses import asdict

import pytest
import torch
from safetensors.torch import save_file

from dabo import DaboError, Study
from dabo._models.dapfn.loading import load_network
from dabo._models.dapfn.network import DAPFN, KIND, NetworkConfig
from dabo._storage.weights import save_weights

SMALL = NetworkConfig(width=16, layers=3, heads=2)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "model.safetensors"
    save_weights(path, KIND, asdict(SMALL), DAPFN(SMALL))
    return path


def test_weights_come_back_to_half_precision(path):
    network = DAPFN(SMALL)
    save_weights(path, KIND, asdict(SMALL), network)
    loaded = load_network(path)
    assert loaded.config == SMALL
    assert torch.allclose(loaded.head.weight, network.head.weight, atol=1e-3)


def with_nan(path):
    network = DAPFN(SMALL)
    network.head.bias.data[0] = torch.nan
    save_weights(path, KIND, asdict(SMALL), network)


NEWER = {"dabo": json.dumps({"kind": KIND, "version": 99})}


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.unlink(), "no weights file"),
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "damaged"),
        (lambda path: torch.save({"w": torch.ones(1)}, path), "not a safetensors file"),
        (lambda path: save_file({"w": torch.ones(1)}, path), "no DABO header"),
        (lambda path: save_file({"w": torch.ones(1)}, path, NEWER), "upgrade"),
        (lambda path: save_weights(path, "cd-pfn", {}, DAPFN(SMALL)), "holds cd-pfn weights"),
        (lambda path: save_weights(path, KIND, {"width": 32}, DAPFN(SMALL)), "does not match"),
        (with_nan, "NaN"),
    ],
)
def test_a_bad_file_is_refused_at_once_with_its_cause(path, spoil, cause):
    spoil(path)
    with pytest.raises(DaboError, match=cause):
        Study(candidates=[{"x": 1}], model=path)
