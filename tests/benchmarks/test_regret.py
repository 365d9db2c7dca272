"""A guard on quality: seeded searches of the everyday suite's tuning tasks."""

import json
from pathlib import Path

import numpy as np
import pytest

from dabo import DaboError
from dabo.benchmarks.compare import Arm, Terms, outcomes, parse_policy, requests
from dabo.benchmarks.replay.methods import Method, replay
from dabo.benchmarks.replay.runner import Runner
from dabo.benchmarks.replay.scores import regret_curves
from dabo.benchmarks.replay.simulation import Setup
from dabo.benchmarks.suites import read_suites
from dabo.policy import POLICIES

CURVES = Path(__file__).parents[2] / "curves"
FAMILIES = ("algorithmic", "boosting")


@pytest.fixture(scope="module")
def tables():
    """Tasks on which the order of work matters most, so that few searches can tell."""
    families = (read_suites(CURVES / f"{name}.parquet")[name] for name in FAMILIES)
    return [table for family in families for table in family if table.tuning]


def area(tables, method):
    setups = [Setup(5 * table.max_t, pool=100, until_best=True) for table in tables]
    traces = [
        [[replay(t, method, s, setup) for s in range(4)]]
        for t, setup in zip(tables, setups, strict=True)
    ]
    return np.mean(
        [regret_curves(own, setup.budget).mean() for own, setup in zip(traces, setups, strict=True)]
    )


def test_the_schedulers_regret_is_well_below_ashas(tables):
    assert area(tables, Method("dabo")) < 0.8 * area(tables, Method("asha"))


def test_an_unchanged_trainable_gets_as_good_a_model_as_under_asha(tables, tmp_path):
    terms = Terms(len(tables), samples=32, stop_only=True)
    ours, ashas = (
        outcomes(list(requests(tables, arm, terms)), Runner(tmp_path, 1)).mean(0)
        for arm in (Arm(POLICIES["default"]), None)
    )
    assert ours[1] <= ashas[1]


def test_the_command_pairs_its_pools(command, suite_folder, tmp_path):
    options = ("--pools", 4, "--trials", 3, "--jobs", 1, "--json", "--cache", tmp_path)
    # With a budget, these two differ in nothing.
    printed = command("bench", "compare", suite_folder, "--policy", "patience=2", *options)
    family, overall = json.loads(printed)["compare"]
    assert (family["Pools"], overall["Family"]) == (4, "all")
    assert overall["Area / the other's"] == {"mean": 1, "error": 0}


def test_a_policy_is_a_name_and_changes():
    assert parse_policy("paper, growth = 0.3") == POLICIES["paper"]
    assert parse_policy("first_trials=2,effort=1e1").effort == 10
    for text in ("speed=3", "effort=lots", "greedy"):
        with pytest.raises(DaboError, match="one of"):
            parse_policy(text)
