"""The demo and each example, run as a user runs them."""

import json
from pathlib import Path

import pytest

from dabo.record import read_record
from dabo.schedulers.tune import best_step

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.slow
def test_demo(run_python, tmp_path):
    done = run_python("-m", "dabo", "demo", "--samples", 24, "--epochs", 8, "--json")
    figures = json.loads(done.stdout)
    assert figures["winner"]["accuracy"] > 0.9
    assert figures["epochs_without_dabo"] == 24 * 8
    assert figures["epochs_trained"] == read_record(tmp_path / "dabo-demo").spent
    assert figures["compute_saved"] > 0.4
    assert best_step(tmp_path / "dabo-demo").checkpoint is not None
    stages = ["Loading PyTorch", "Starting Ray", "first trials", "tried: 1 of 24, epochs: 1,"]
    places = [done.stderr.index(stage) for stage in stages]
    assert places == sorted(places)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("example", "budget", "counter"),
    [
        ("pytorch_cnn.py", 45, "epoch"),
        ("sklearn_partial_fit.py", 45, "training_iteration"),
        ("gymnasium_agent.py", 800, "episodes"),
        ("lightning_module.py", 45, "epoch"),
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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("example", "said"),
    [
        ("cross_validation.py", "over 5 values of fold"),
        ("related_searches.py", ": first_0."),
        ("accuracy_and_latency.py", "Front "),
    ],
)
def test_an_example_of_a_feature(run_python, example, said):
    assert said in run_python(EXAMPLES / example).stdout


START_ALL = """
import functools, runpy, sys, dabo
dabo.DABOScheduler = functools.partial(dabo.DABOScheduler, start_all=True)
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("example", "budget", "counter"),
    [
        ("xgboost_booster.py", 100, None),
        ("huggingface_trainer.py", 16, "epoch"),
        ("rllib_ppo.py", 40, "num_env_steps_sampled_lifetime"),
    ],
)
def test_a_framework_is_paused_and_goes_on_where_it_was(
    run_python, tmp_path, example, budget, counter
):
    """The first of two trials must step aside for the second, and the budget finishes both."""
    done = run_python("-c", START_ALL, EXAMPLES / example, "--budget", budget, "--samples", 2)
    assert "DABO:" not in done.stderr
    [experiment] = (tmp_path / "dabo-examples").iterdir()
    record = read_record(experiment)
    assert [trial.fate for trial in record.trials] == ["finished"] * 2
    resumed = max(record.trials, key=lambda trial: len(trial.starts))
    assert len(resumed.starts) > 1
    folder = experiment / resumed.folder
    if counter:
        rows = (folder / "result.json").read_text().splitlines()
        progress = [json.loads(row)[counter] for row in rows]
        assert progress == [progress[0] * step for step in range(1, budget // 2 + 1)]
    else:
        import xgboost

        booster = xgboost.Booster(model_file=folder / resumed.checkpoints[50] / "model.ubj")
        assert booster.num_boosted_rounds() == 50
