"""The demo and each example, run as a user runs them."""

import json
from pathlib import Path

import pytest

from dabo.record import read_record
from dabo.schedulers.tune import best_step

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_demo(run_python, tmp_path):
    done = run_python("-m", "dabo", "demo", "--samples", 24, "--epochs", 8, "--json")
    figures = json.loads(done.stdout)
    assert figures["winner"]["accuracy"] > 0.9
    assert figures["epochs_without_dabo"] == 24 * 8
    assert figures["epochs_trained"] == read_record(tmp_path / "dabo-demo").spent
    assert figures["compute_saved"] > 0.4
    assert best_step(tmp_path / "dabo-demo").checkpoint is not None


@pytest.mark.parametrize(
    ("example", "budget", "counter"),
    [
        ("pytorch_cnn.py", 45, "epoch"),
        ("sklearn_partial_fit.py", 45, "training_iteration"),
        ("gymnasium_agent.py", 800, "episodes"),
        pytest.param("lightning_module.py", 45, "epoch", marks=pytest.mark.slow),
    ],
)
def test_example(run_python, tmp_path, example, budget, counter):
    done = run_python(EXAMPLES / example, "--budget", budget)
    assert "DABO finished" in done.stdout
    assert "DABO:" not in done.stderr
    [experiment] = (tmp_path / "dabo-examples").iterdir()
    record = read_record(experiment)
    assert record.spent == budget
    assert sum(bool(trial.reports) for trial in record.trials) > 1
    for log in experiment.glob("*/result.json"):
        progress = [json.loads(line)[counter] for line in log.read_text().splitlines()]
        assert progress == sorted(set(progress))
