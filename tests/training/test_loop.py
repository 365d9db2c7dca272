import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def test_any_number_of_workers_makes_the_same_update(tmp_path):
    """Three workers get unequal shares of the four batches, and some parameters go unused."""
    script = Path(__file__).with_name("data_parallel.py")
    subprocess.run([sys.executable, script, tmp_path], check=True)

    def logged(workers):
        return EventAccumulator(str(tmp_path / workers)).Reload().Scalars("loss")[0].value

    alone = load_file(tmp_path / "1/state.safetensors")
    moments = [name for name in alone if name.endswith("exp_avg")]
    assert {bool(alone[name].any()) for name in moments} == {True, False}
    for workers in ("2", "3"):
        together = load_file(tmp_path / workers / "state.safetensors")
        for name in moments:
            torch.testing.assert_close(together[name], alone[name], atol=1e-8, rtol=1e-4)
        first, *others = map(load_file, tmp_path.glob(f"{workers}.rank*"))
        torch.testing.assert_close(others, [first] * (int(workers) - 1), atol=0, rtol=0)
        assert logged(workers) == pytest.approx(logged("1"))
