import json
import sys

import numpy as np
import pandas as pd
import pytest

from dabo.cli import main
from dabo.training.data.corpus import SAMPLE, read_corpus
from dabo.training.objectives import cdpfn, dapfn


def shorten_validation(patch):
    """At its real size it takes longer than the tiny training before it."""
    patch.setattr(dapfn, "VALIDATION_BATCHES", 2)
    patch.setattr(cdpfn, "VALIDATION_CURVES", 128)


@pytest.fixture(scope="session")
def sample_tasks():
    return read_corpus([SAMPLE])


@pytest.fixture
def curve_rows():
    """Makes a task whose final loss is lowest near lr = 0.3."""

    def make(task="mine", runs=24, steps=12, seed=0):
        rates, time = np.random.default_rng(seed).random(runs), np.arange(1, steps + 1)
        curves = (rates[:, None] - 0.3) ** 2 + 1 / time
        configs = [json.dumps({"lr": rate}) for rate in rates]
        return pd.DataFrame({"task": task, "config": configs, "mode": "min", "curve": list(curves)})

    return make


@pytest.fixture(scope="session")
def tiny_work(tmp_path_factory):
    """A work folder of both models, trained where Ray cannot be imported. Do not write to it."""
    out = tmp_path_factory.mktemp("tiny")
    with pytest.MonkeyPatch.context() as patch:
        shorten_validation(patch)
        for name in ["ray", *(name for name in sys.modules if name.startswith("ray."))]:
            patch.setitem(sys.modules, name, None)
        for model in ("da-pfn", "cd-pfn"):
            with pytest.raises(SystemExit) as ended:
                main(["train", "--recipe=tiny", f"--model={model}", "--workers=0", f"--out={out}"])
            assert ended.value.code == 0
    return out


@pytest.fixture
def dabo(capsys, monkeypatch):
    """Runs a command, and returns its JSON, or else its one line of error."""
    shorten_validation(monkeypatch)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([*map(str, arguments), "--json"])
        return ended.value.code or json.loads(capsys.readouterr().out)

    return run
