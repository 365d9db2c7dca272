"""An offered space is pasted, and run."""

import math
from fractions import Fraction

import numpy as np
import optuna
import pytest
from ray import tune
from ray.tune.search.variant_generator import generate_variants

from dabo import Study
from dabo._space.space import Space
from dabo.report import content
from dabo.report.sources import record_of
from dabo.report.space_advice import advise

RATE = tune.loguniform(1e-5, 1e-3)


def offered(source):
    record = record_of(source)
    ranked = content.configurations(record, content.entries_of(record))
    figures = advise(record, ranked, None).figures()
    return eval(figures["next_space"], {"tune": tune}), figures


def searched(space, rate=lambda config: config["lr"], declared=True, trials=24, **options):
    rng = np.random.default_rng(0)
    pool = [Space(space).sample(rng) for _ in range(trials)]
    study = (
        Study(space, max_t=1, **options) if declared else Study(candidates=[], max_t=1, **options)
    )
    for config in pool:
        job = study.claim(study.add(config))
        study.tell(job.trial, 1, math.log10(rate(config) / 0.02) ** 2)
    return study


def drawn(space, count=60):
    """By Tune, and then by a study."""
    yield from (next(generate_variants(space))[1] for _ in range(count))
    yield Study(space, max_t=1, seed=0).ask().config


def test_every_declared_domain_comes_back_as_it_was():
    space = {
        "never drawn": tune.choice([f"it's {n}" for n in range(40)]),
        "net": {"sizes": [tune.qrandint(8, 64, 8), (tune.lograndint(1, 9), None)], "k": Fraction},
        "noise": tune.choice([tune.qrandn(0, 2, 0.5), tune.randn(1, 3), math.sqrt]),
        "drop": tune.quniform(0.0, 1.0, 0.25),
        "depth": tune.grid_search([False, True]),
    }
    again, figures = offered(searched(space | {"lr": RATE}))
    assert figures["edges"] == {"lr": "high"} and figures["guessed"] == []
    assert Space(again).to_json() == Space(space | {"lr": tune.loguniform(1e-5, 0.1)}).to_json()


@pytest.mark.parametrize("declared", [True, False])
def test_the_key_of_the_repeats_is_left_out(declared):
    repeat = {"train/fold": [0, 1]}
    study = searched({"lr": RATE, "train": {"n": 3}}, declared=declared, repeat=repeat)
    again, _ = offered(study)
    assert again["train"] == {"n": 3}
    assert Study(again, max_t=1, repeat=repeat).ask().config["train"] == {"n": 3, "fold": 0}


@pytest.mark.parametrize("declared", [True, False])
def test_a_choice_among_groups_keeps_each_groups_keys(declared):
    groups = [
        {"name": "sgd", "lr": RATE, "momentum": tune.uniform(0, 1)},
        {"name": "adam", "eps": 1},
    ]
    study = searched({"opt": tune.choice(groups)}, lambda c: c["opt"].get("lr", 1e-4), declared)
    again, figures = offered(study)
    assert figures["edges"] == {"opt/lr": "high"}
    shapes = {(config["opt"]["name"], *sorted(config["opt"])) for config in drawn(again)}
    assert shapes == {("sgd", "lr", "momentum", "name"), ("adam", "eps", "name")}


@pytest.mark.filterwarnings("ignore")
def test_functions_are_inferred_from_the_trials():
    space = {
        "lr": RATE,
        "opt": tune.choice(["sgd", "adam"]),
        "momentum": tune.sample_from(
            lambda config: np.random.uniform(0.5, 0.9) if config["opt"] == "sgd" else None
        ),
        "least": tune.sample_from(lambda config: config["lr"] / 10),
    }
    again, figures = offered(searched(space))
    assert (figures["edges"], figures["guessed"]) == ({"lr": "high"}, ["momentum", "least"])
    for config in drawn(again):
        assert config["least"] == pytest.approx(config["lr"] / 10)
        assert config["momentum"] is None if config["opt"] == "adam" else config["momentum"] > 0.4


def test_an_optuna_condition_is_kept(tmp_path):
    def objective(trial):
        if trial.suggest_categorical("opt", ["sgd", "adam"]) == "sgd":
            trial.suggest_float("momentum", 0.0, 1.0)
        trial.suggest_int("odd", 1, 7, step=2)
        return math.log10(trial.suggest_float("lr", 1e-5, 1e-3, log=True) / 0.02) ** 2

    url, sampler = f"sqlite:///{tmp_path}/a.db", optuna.samplers.RandomSampler(0)
    optuna.create_study(storage=url, sampler=sampler).optimize(objective, 12)
    configs = list(drawn(offered(url)[0]))
    assert all((config["momentum"] is None) == (config["opt"] == "adam") for config in configs)
    assert {config["odd"] for config in configs} == {1, 3, 5, 7}
    assert max(config["lr"] for config in configs) > 1e-3


def test_no_edge_is_named_where_a_constraint_is_the_limit():
    study = Study({"lr": RATE}, max_t=1, constraints=["ms <= 1"])
    for rate in np.geomspace(1e-5, 1e-3, 12).tolist():
        study.tell(study.add({"lr": rate}), 1, -math.log10(rate), metrics={"ms": rate / 2e-4})
    assert offered(study)[1]["edges"] == {}
