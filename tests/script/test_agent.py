"""Sweeps that are a dict and a function, and metrics that only W&B's summary holds."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dabo
from dabo.cli import main
from dabo.local_ray import start_ray
from dabo.schedulers.script.agent import read_script
from dabo.schedulers.script.listener import ScriptListener
from dabo.schedulers.script.process import Exit, Launch, ScriptProcess

SWEEP = {"method": "grid", "metric": {"name": "loss"}, "parameters": {"x": {"values": [1, 2]}}}
SCRIPT = f"""
import sys
from wandb import agent, init, login, sweep

def train(config=None):
    with init(config=config) as run:
        open("calls", "a").write(f"{{run.config.x}} {{run.project}} {{run.offline}} {{sys.argv[1]}}\\n")
        for epoch in 1, 2:
            run.log({{"loss": run.config.x + 1 / epoch}})

login(key="0" * 40)
agent(sweep({SWEEP}, project="mine"), train, count=5)
open("calls", "a").write("asked the server")
"""  # noqa: E501


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("WANDB_MODE", raising=False)
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")


@pytest.fixture(scope="module")
def private_ray():
    with start_ray(num_cpus=1, log_to_driver=False):
        yield


@pytest.mark.slow
def test_a_script_with_its_own_agent_runs_unchanged_and_offline(private_ray, capsys):
    Path("tune_it.py").write_text(SCRIPT)
    with pytest.raises(SystemExit) as end:
        main(["run", "tune_it.py", "--json", "--budget", "1h", "--", "--own"])
    figures = json.loads(capsys.readouterr().out)
    assert (end.value.code, figures["best"]["config"]) == (0, {"x": 1})
    subprocess.run(figures["command"], shell=True, check=True)
    assert [line[0] for line in Path("calls").read_text().splitlines()] == ["1", "2", "1"]
    assert Path("calls").read_text().startswith("1 mine True --own\n")


@pytest.mark.slow
def test_a_function_is_swept_and_its_winner_returned(private_ray):
    offset = 10

    def train(config):
        print(f"loss={offset + config['x']}")
        Path("model").write_text(str(config["x"]))

    config = SWEEP | {"parameters": {"x": {"values": np.arange(1, 3)}}}
    best = dabo.sweep(config, train)
    assert (best.config, best.value, (best.files / "model").read_text()) == ({"x": 1}, 11, "1")
    assert not list(best.experiment.glob(".function"))
    assert dabo.sweep(config, train) == best

    def train():
        import wandb

        run = wandb.init(mode="disabled")
        run.summary["loss"] = -run.config.x

    other = dabo.sweep(config, train)
    assert (other.config, other.value, other.experiment.name) == ({"x": 2}, -2, "train-2")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("sweep.yaml", print), "must be a dict"),
        ((SWEEP, "train.py"), "function must be"),
        ((SWEEP, lambda: 0, 0), "count must be"),
        ((SWEEP | {"name": object()}, lambda: 0), "only text, numbers"),
        ((SWEEP, lambda unsendable=(each for each in ()): 0), "cannot be sent"),
    ],
)
def test_a_bad_call_is_refused(arguments, message):
    with pytest.raises(dabo.DaboError, match=message):
        dabo.sweep(*arguments)
    assert not Path("dabo-runs").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("open('trained', 'w')", "calls no wandb.agent"),
        ("exit(3)  # agent", "status 3 before it called"),
        pytest.param(
            "import wandb; wandb.agent('me/project/abc', print)",
            "on W&B's server",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_script_with_no_sweep_is_refused(text, message):
    Path("train.py").write_text(text)
    with pytest.raises(dabo.DaboError, match=message):
        read_script(Path("train.py"))
    assert not Path("trained").exists()


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["offline", "disabled"])
def test_a_summary_and_a_defined_metric_are_heard(tmp_path, mode):
    code = """
import wandb
run = wandb.init()
wandb.define_metric("val/*", summary="min,max")
for loss in 3, 1, 2:
    wandb.log({"val/loss": loss})
    run.summary["top"] = 10 * loss
run.finish()
"""

    def heard(metric):
        command, environment = [sys.executable, "-c", code], os.environ | {"WANDB_MODE": mode}
        files = tmp_path / "log", tmp_path / "lock"
        process = ScriptProcess(
            Launch(command, tmp_path, environment, ScriptListener(metric), *files)
        )
        while not isinstance(answer := process.advance(), Exit):
            yield from (report[metric] for report in answer)
        process.stop()

    assert (list(heard("val/loss.min")), list(heard("top"))) == ([3, 1, 1], [20])
