"""The step and the planned end under names that no list has."""

import pandas as pd
import pytest

from dabo import DaboError
from dabo.logs import read_runs

LOSS = [0.9, 0.7, 0.6, 0.55, 0.53, 0.52]
EVEN, UNEVEN = [250, 500, 750, 1000, 1250, 1500], [212, 431, 702, 911, 1180, 1395]
DECOYS = {
    "unix": [1_700_000_000 + 60 * n for n in range(6)],
    "elapsed_s": [7, 14, 21, 28, 35, 42],
    "opt/lr": [1e-4 * n for n in range(1, 7)],
    "hits": [300, 700, 850, 900, 920, 925],
    "heap": [9000, 9013, 9021, 9040, 9052, 9067],
    "batch": [32] * 6,
}


@pytest.fixture
def read(tmp_path):
    def write_and_read(columns, **options):
        pd.DataFrame(columns).to_csv(tmp_path / "log.csv", index=False)
        return read_runs(tmp_path / "log.csv", **options)

    return write_and_read


@pytest.mark.parametrize("steps", [EVEN, UNEVEN, [1, 2, 4, 8, 16, 32], [0.5, 1, 1.5, 2, 2.5, 3]])
@pytest.mark.parametrize("name", ["counters/env_steps", "Schritt"])
def test_the_step_is_the_column_that_counts_up(read, name, steps):
    runs = read(DECOYS | {"loss": LOSS, name: steps})
    assert (runs.step, runs.runs[0].steps.tolist()) == (name, steps)
    assert name in runs.notes[0]


@pytest.mark.parametrize("decoy", list(DECOYS)[:-1])
def test_what_else_rises_is_no_step(read, decoy):
    assert read({"loss": LOSS, decoy: DECOYS[decoy]}).step == "row"


def test_a_known_name_comes_first_unless_a_unit_of_work_is_finer(read):
    assert read({"loss": LOSS, "frames": EVEN, "epoch": range(6)}).step == "epoch"
    assert read({"loss": LOSS, "frames": EVEN, "epoch": [0, 0, 0, 1, 1, 1]}).step == "frames"


def test_such_a_step_tells_runs_apart_and_is_not_the_metric(read):
    table = {"t": EVEN[:3] * 2, "loss": LOSS}
    runs = read(table | {"width": [8, 8, 8, 16, 16, 16]}).runs
    assert [(run.name, run.steps[-1]) for run in runs] == [("width=8", 750), ("width=16", 750)]
    with pytest.raises(DaboError, match="--run"):
        read(table)
    runs = read({"run": "a", "kappa": LOSS, "t": EVEN}, mode="max")
    assert (runs.metric, runs.step) == ("kappa", "t")
    wide = read({"env_steps": UNEVEN, "a - loss": LOSS, "b - loss": LOSS})
    assert [run.steps.tolist() for run in wide.runs] == [UNEVEN] * 2


OTHERS = {"warmup_iters": 2000, "max_depth": 5000, "hidden": 2000, "seed": 3000, "k": 1777}


@pytest.mark.parametrize(
    ("step", "key", "value", "planned"),
    [
        ("iter", "total_iters", 9000, 9000),
        ("counters/env_steps", "cfg.total_timesteps", 9001, 9001),
        ("frames_seen", "frame_budget", 9001, 9001),
        ("upd", "n_upd", 9001, 9001),
        ("t", "total_iters", 9001, 9001),
        ("iter", "horizon", 9001, None),
        ("Schritt", "Ende", 9000, 9000),
        ("Schritt", "Ende", 9001, None),
        ("iter", "total_iters", 1000, None),
        ("iter", "total_tokens", 9000, None),
    ],
)
def test_the_planned_end_is_a_setting_that_limits_the_step(read, step, key, value, planned):
    assert read({step: EVEN, "loss": LOSS, key: value} | OTHERS).runs[0].planned == planned


@pytest.mark.parametrize("first", [0, 1])
def test_a_setting_at_which_runs_end_is_their_planned_end(read, first):
    steps = [first + n for n in (0, 1, 2, 3, 0, 1)]
    table = {"run": list("aaaabb"), "round": steps, "loss": LOSS, "k": 9, "q": [4] * 4 + [7] * 2}
    assert [run.planned for run in read(table).runs] == [None, None]
    assert [run.planned for run in read(table | {"trees": 4}).runs] == [3 + first] * 2


@pytest.mark.parametrize(("value", "planned"), [(20_000, 20_000), (20_480, None)])
def test_uneven_steps_run_up_to_a_round_number(read, value, planned):
    assert read({"ticks": UNEVEN, "loss": LOSS, "stop_at": value}).runs[0].planned == planned
