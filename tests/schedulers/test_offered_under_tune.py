"""Tune hides functions and objects behind placeholders, and an offered space must not."""

import math

import pytest
from ray import tune

from dabo import DABOScheduler
from dabo.report import write_report


@pytest.mark.slow
def test_the_offered_space_runs(lab, tmp_path):
    def train(config):
        assert (config["momentum"] is None) == (config["opt"] == "adam")
        assert config["act"](0.0) == 0
        tune.report({"loss": math.log10(config["lr"] / 0.02) ** 2})

    space = {
        "lr": tune.loguniform(1e-5, 1e-3),
        "opt": tune.grid_search(["sgd", "adam"]),
        "act": tune.choice([math.sin, math.tanh]),
        "tag": tune.choice(list("abcdefghijklmnopqrstuvwxyz")),
        "momentum": tune.sample_from(lambda config: 0.9 if config["opt"] == "sgd" else None),
    }
    scheduler = DABOScheduler(max_t=1, budget=12, seed=0, repeat={"fold": [0]})
    lab.run(train, scheduler, config=space, num_samples=6)
    figures = write_report(scheduler, tmp_path / "page.html")
    assert figures["next"]["command"].startswith(f"dabo.set_space({scheduler.experiment_path!r}")
    offered = eval(figures["space"]["next_space"], {"tune": tune})
    assert offered.keys() == space.keys() and len(offered["tag"].categories) == 26

    again = DABOScheduler(max_t=1, budget=4, seed=0, repeat={"fold": [0]})
    lab.run(train, again, config=offered, num_samples=2, name="again")
    assert [trial.fate for trial in again.record.trials] == ["finished"] * 4
