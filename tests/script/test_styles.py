"""Scripts in the styles that people write, unchanged, against the real libraries and offline."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dabo import read_record
from dabo.cli import main
from dabo.local_ray import start_ray
from dabo.schedulers.script.listener import TRACKERS, ScriptListener

STYLES = Path(__file__).parent / "styles"
PYTHON = ["${interpreter}", "${program}"]
TORCHRUN = ["${interpreter}", "-m", "torch.distributed.run", "--nproc-per-node=2"]
TORCHRUN += ["--master-addr=127.0.0.1", "--master-port=29713", "${program}", "${args}"]


@pytest.fixture(scope="module")
def ray_for_all():
    with start_ray(num_cpus=1, log_to_driver=False):
        yield


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    quiet = {"WANDB_ERROR_REPORTING": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
    local = {"WANDB_MODE": "offline", "HF_HUB_OFFLINE": "1", "GLOO_SOCKET_IFNAME": "lo"}
    for name, value in (quiet | local | {"MLFLOW_ALLOW_FILE_STORE": "true"}).items():
        monkeypatch.setenv(name, value)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("style", "metric", "command"),
    [
        ("argparse_wandb", "val_loss", None),
        ("wandb_config", "val_loss", PYTHON),
        ("hydra_lightning", "val_loss", [*PYTHON, "${args_append_hydra}"]),
        ("transformers_trainer", "eval/loss", None),
        ("keras_fit", "val_loss", None),
        ("tensorboard_writer", "val/loss", None),
        ("mlflow_metrics", "val_loss", None),
        ("two_ranks", "val_loss", TORCHRUN),
    ],
)
def test_a_script_is_heard_at_each_step_and_stopped_early(ray_for_all, style, metric, command):
    shutil.copy(STYLES / f"{style}.py", "train.py")
    sweep = {
        "program": "train.py",
        "method": "grid",
        "metric": {"name": metric},
        "command": command,
    }
    sweep |= {"parameters": {"x": {"values": [0.25, 64]}}}
    sweep |= {"dabo": {"max_t": 6, "seed": 0, "baseline": {"x": 0.25}}}
    Path("sweep.yaml").write_text(json.dumps(sweep))
    with pytest.raises(SystemExit) as end:
        main(["run", "sweep.yaml"])
    assert end.value.code == 0
    good, bad = sorted(read_record("dabo-runs/sweep").trials, key=lambda trial: trial.config["x"])
    assert good.values == pytest.approx([0.25 + 1 / epoch for epoch in range(1, 7)])
    assert (good.fate, bad.fate) == ("finished", "killed") and bad.values[0] == pytest.approx(65)


def test_the_hook_imports_nothing_hides_no_other_and_points_out_type_bool(tmp_path):
    (other := tmp_path / "other").mkdir()
    (other / "sitecustomize.py").write_text("MARK = 1")
    Path("train.py").write_text(
        "import sys, sitecustomize\nprint(sitecustomize.MARK, sorted(sys.modules))\n"
        "import argparse\nargparse.ArgumentParser().add_argument('--amp', type=bool)"
    )
    listener, pipe = ScriptListener("loss"), tmp_path / "pipe"
    pipe.touch()

    def printed(variables):
        command = [
            sys.executable,
            "-S",
            "-c",
            "import site; site.execsitecustomize(); exec(open('train.py').read())",
            "--amp=False",
        ]
        return subprocess.check_output(command, env=os.environ | variables)

    assert printed(listener.environment(str(pipe), str(other))) == printed(
        {"PYTHONPATH": str(other)}
    )
    listener.feed(TRACKERS, pipe.read_bytes())
    assert "--amp=False is true" in listener.notes[0]
