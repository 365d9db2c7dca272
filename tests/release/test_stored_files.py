"""Files that commit 2ab1925 wrote open whole, and give what they gave then."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from dabo import Study, extrapolate
from dabo.benchmarks.suites import read_suites
from dabo.policy import Policy
from dabo.training.data.tables import read_table
from dabo.training.pipeline.loop import Optimisation, train

DATA = Path(__file__).parent / "data"
EXPECTED = json.loads((DATA / "expected.json").read_text())


def as_then(found, then):
    """The released attributes of `found`, as text in which NaN equals NaN."""
    return json.dumps({name: getattr(found, name) for name in then})


def spend(study):
    out = [study.claim(i) for i, trial in enumerate(study.trials) if trial.status == "running"]
    while job := (out.pop() if out else study.ask()):
        for step in range(job.start + 1, job.stop + 1):
            study.tell(job.trial, step, 1.5 - 1 / (step + 1))
    return study.spent


@pytest.mark.parametrize("saved_again", [False, True])
def test_a_saved_study(saved_again, tmp_path):
    study, then = Study.load(DATA / "study.json"), EXPECTED["study"]
    if saved_again:
        study.save(tmp_path / "study.json")
        study = Study.load(tmp_path / "study.json")
    for name in ("trials", "decisions"):
        for found, stored in zip(getattr(study, name), then[name], strict=True):
            stored.pop("keep_until", None)  # a note of a rule that is gone
            assert as_then(found, stored) == json.dumps(stored)
    assert as_then(study.best, then["best"]) == json.dumps(then["best"])
    assert (study.mode, study.max_t, study.seed, study.spent) == ("max", 6, 3, then["spent"])
    assert (study.log_scale, study.switch_seconds) == (True, 0.5)
    assert study.policy == Policy(alpha=0.1, easy=0, growth=0.3)
    assert spend(study) == 60
    proposed = [trial.config for trial in study.trials[len(then["trials"]) :]]
    assert proposed
    for config in proposed:
        assert 0 <= config["x"] <= 1 and config["width"] in range(16, 129, 16)
        assert config["net"]["depth"] in range(1, 5) and config["net"]["shape"] == (2, 3)


def test_a_saved_study_without_the_optional_keys():
    study = Study.load(DATA / "study-early.json")
    assert (study.mode, study.max_t, study.budget, study.spent) == ("min", 5, 12, 6)
    assert sum(len(trial.steps) for trial in study.trials) == 6
    assert study.best.value == min(value for trial in study.trials for value in trial.values)
    assert spend(study) == 12


def test_weights():
    pool = [{"x": x} for x in range(4)]
    study = Study(candidates=pool, max_t=9, model=DATA / "da-pfn.safetensors", log_scale=False)
    for trial in range(3):
        study.tell(trial, 1, 1.0 + trial)
        study.tell(trial, 2, 0.5 + trial)
    medians = [study.forecast(trial, 9).median for trial in range(4)]
    assert medians == pytest.approx(EXPECTED["da-pfn"], rel=1e-3)
    forecast = extrapolate([3, 2, 1.5], 9, mode="min", model=DATA / "cd-pfn.safetensors")
    assert forecast.median == pytest.approx(EXPECTED["cd-pfn"], rel=1e-3)


def test_a_curve_table():
    assert len(read_table(DATA / "curves.parquet", "curves")) == 12
    ((table,),) = read_suites(DATA / "curves.parquet").values()
    assert table.configs == [{"x": x} for x in range(12)]
    assert [row.curve.tolist() for row in table.rows] == [[x + 1, x + 0.5, x] for x in range(12)]


def test_a_training_checkpoint(tmp_path):
    class Line:
        def draw(self, generator):
            return torch.randn(8, 2, generator=generator)

        def loss(self, network, inputs):
            return (network(inputs)[:, 0] - inputs.sum(1)).square().mean()

        def validate(self, network):
            return {}

    network, steps = torch.nn.Linear(2, 1), []
    settings = Optimisation(steps=8, learning_rate=0.1, average=0.5, checkpoint_every=4)
    folder = shutil.copytree(DATA / "training", tmp_path / "training")
    train(network, Line(), settings, folder, steps.append)
    assert steps == [5, 6, 7, 8]
    # Processors that have bfloat16 train in it.
    assert network.weight[0].tolist() == pytest.approx(EXPECTED["training"], abs=0.01)
