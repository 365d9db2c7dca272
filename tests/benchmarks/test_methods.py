import math
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import dabo
from dabo._storage.weights import bundled_path
from dabo.benchmarks.baselines.dimensions import Box, Categories, Range
from dabo.benchmarks.data.table import Row, Table
from dabo.benchmarks.replay.methods import NAMES, Method, engine_sources, replay
from dabo.benchmarks.replay.simulation import Setup, simulate
from dabo.errors import DaboError


@pytest.mark.parametrize("name", NAMES)
def test_a_method_spends_its_budget_alike_in_either_direction(make_table, name):
    budget = 54 if name == "asha-cqr" else 120
    low, high = (
        replay(make_table(120, mode=m), Method(name), 0, Setup(budget)) for m in ("min", "max")
    )
    assert len(low.rows) == budget
    assert low.rows.tolist() == high.rows.tolist()
    if name != "random":
        assert len(set(low.rows)) > math.ceil(budget / 9), "it never stopped a run early"


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("name", NAMES)
def test_a_method_gets_through_an_uneven_table(table_of, name, workers):
    table = table_of([], [5, math.nan], [4], [3, 2, 1, 0], [6, 5, 4])
    trace = replay(table, Method(name), 0, Setup(100, workers))
    assert set(trace.rows) == {0, 1, 2, 3, 4}
    assert trace.regret[-1] == 0


@pytest.mark.parametrize("name", NAMES)
def test_a_table_without_hyperparameters_can_be_replayed(name):
    table = Table.of("task", "min", [Row.recorded({}, [x + 1, x]) for x in range(3)])
    assert replay(table, Method(name), 0, Setup()).regret[-1] == 0


def test_asha_stops_runs_only_at_its_rungs(make_table):
    trace = replay(make_table(60, 12), Method("asha"), 0, Setup(None))
    assert {1, 12} <= set(np.bincount(trace.rows)) <= {1, 3, 9, 12}


def test_each_task_and_seed_has_its_own_order(make_table):
    def order(name, seed):
        return tuple(replay(make_table(name=name), Method("random"), seed, Setup(50)).rows)

    assert order("a", 0) == order("a", 0)
    assert len({order("a", 0), order("a", 1), order("b", 0)}) == 3


def test_the_stop_rules_start_rows_in_random_searchs_order(make_table):
    def started(name):
        return list(dict.fromkeys(replay(make_table(), Method(name), 0, Setup(70)).rows))[:8]

    assert started("random") == started("random-median") == started("random-dalce")


def test_optuna_is_told_the_true_configuration_of_each_row(make_table):
    table = make_table()
    tuner = Method("tpe-halving").start(table, 0, Setup(90))
    trace = simulate(table, tuner, Setup(90))
    started = [table.configs[row] for row in dict.fromkeys(trace.rows)]
    assert len(started) > 10
    assert [trial.params for trial in tuner._study.trials] == started


def test_a_proposal_claims_the_nearest_unused_row():
    configs = [{"lr": lr, "act": "ab"[lr == 1], "fixed": 7} for lr in (1e-4, 1e-3, 0.1, 1.0)]
    box = Box(Table.of("task", "min", [Row.recorded(config, [1]) for config in configs]))
    assert box.dimensions == {"lr": Range(1e-4, 1, log=True), "act": Categories(("a", "b"))}
    assert [box.claim_nearest({"lr": 0.02, "act": "a"}) for _ in range(4)] == [2, 1, 0, 3]
    assert box.exhausted


def test_dabo_resumes_runs_unless_told_not_to_pause(make_table):
    def resumes(**options):
        rows = replay(make_table(), Method("dabo", options), 0, Setup(100)).rows
        return np.count_nonzero(np.diff(rows)) + 1 - len(set(rows))

    assert resumes() > 0
    assert resumes(pause=False) == 0


def test_dabo_beats_random_search(make_table):
    table = make_table(200, 20)
    ours = replay(table, Method("dabo"), 0, Setup(150)).regret
    theirs = [replay(table, Method("random"), seed, Setup(150)).regret for seed in range(10)]
    assert ours.mean() < np.mean(theirs)
    assert ours[-1] < 0.5 * np.mean(theirs, axis=0)[-1]


def test_dabos_fingerprint_follows_its_policy_and_the_bytes_of_its_weights(tmp_path):
    weights = Path(shutil.copy(bundled_path("da-pfn"), tmp_path))
    method = Method("dabo", {"model": weights})
    before = method.fingerprint
    assert replace(method).fingerprint == before
    assert Method("dabo", {"model": weights, "policy": "paper"}).fingerprint != before
    weights.write_bytes(weights.read_bytes() + b" ")
    assert replace(method).fingerprint != before


def test_an_unknown_method_lists_the_choices():
    with pytest.raises(DaboError, match="dabo, random, asha"):
        Method("bohb")


def test_the_cache_notices_a_change_in_any_code_that_a_replay_runs(make_table):
    called = set()
    sys.setprofile(lambda frame, *_: called.add(frame.f_code.co_filename))
    try:
        replay(make_table(), Method("dabo"), 0, Setup(20))
    finally:
        sys.setprofile(None)
    root = Path(dabo.__file__).resolve().parents[1]
    folders = [root / name for name in ("dabo", "benchmarks")]
    ours = {p for p in map(Path.resolve, map(Path, called)) if set(folders) & set(p.parents)}
    assert len(ours) > 20
    assert ours <= {path.resolve() for path in engine_sources()}
