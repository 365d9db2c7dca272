"""Lightning and Transformers save after they log. A report must still stand for its own model."""

import os
import shutil
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from dabo.schedulers.script.listener import ScriptListener
from dabo.schedulers.script.process import Exit, Launch, ScriptProcess


def steps(folder, command, metric, state=None, memory=None):
    """Each report, with a copy of the checkpoint as it was then."""
    folder.mkdir()
    shutil.copytree(state, folder / "state") if state else (folder / "state").mkdir()
    variables = {"DABO_CHECKPOINT_DIR": str(folder / "state"), "HF_HUB_OFFLINE": "1"}
    listener, files = (
        ScriptListener(metric, length=3, memory=memory),
        (folder / "log", folder / "lock"),
    )
    launch = Launch(command, folder, os.environ | variables, listener, *files, exact=True)
    process, found = ScriptProcess(launch), []
    try:
        while not isinstance(answer := process.advance(), Exit):
            [report] = answer
            copy = shutil.copytree(folder / "state", folder / str(len(found)))
            found.append((report, copy, answer.memory))
    finally:
        process.stop()
    assert answer.code == 0, answer.last_lines
    return found


def weight(state):
    if path := next(state.glob("*.ckpt"), None):
        return torch.load(path)["state_dict"]["weight"].item()
    [path] = state.glob("*/model.safetensors")
    return load_file(path)["weight"].item()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("framework", "metric", "interval"),
    [
        ("lightning", "loss", "1.0"),
        ("lightning", "loss", "0.5"),
        ("transformers", "eval_loss", "epoch"),
        ("transformers", "eval_loss", "steps"),
    ],
)
def test_a_paused_and_resumed_run_equals_an_unbroken_one(tmp_path, framework, metric, interval):
    script = Path(__file__).parent / "styles" / f"resumable_{framework}.py"
    command = [sys.executable, str(script), interval]
    unbroken = steps(tmp_path / "unbroken", command, metric)
    resumed = steps(tmp_path / "resumed", command, metric, *unbroken[0][1:])
    assert [report["step"] for report, *_ in unbroken] == [4, 8, 12]
    assert [report for report, *_ in resumed] == [report for report, *_ in unbroken[1:]]
    for report, state, _ in unbroken + resumed:
        assert weight(state) == pytest.approx(report[metric])
