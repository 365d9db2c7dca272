import math

import numpy as np
import pytest

from dabo.grid import step_grid
from dabo.timeline import Timeline, timeline_of
from dabo.trials import Ledger, Trial


def test_every_grid_rises_strictly_to_max_t():
    for max_t in [*range(1, 400), 9_999, 100_000]:
        for stride in (1, 7, 1000):
            grid = step_grid(max_t, stride)
            assert len(grid) <= 50
            assert grid[0] >= 1
            assert grid[-1] == max_t
            assert (np.diff(grid) > 0).all()


def test_a_short_trial_is_read_at_every_report():
    assert step_grid(4).tolist() == [1, 2, 3, 4]
    assert step_grid(300, stride=100).tolist() == [100, 200, 300]


def test_gaps_are_interpolated_and_the_sign_applied():
    row, reached = Timeline(6, 1, True).curve(Trial({}, steps=[2, 4], values=[1.0, 3.0]), -1)
    assert row[:reached].tolist() == [-1, -1, -2, -3]


def test_a_curve_is_nan_from_its_divergence_on():
    trial = Trial({}, steps=[1, 3, 4], values=[1.0, math.inf, 0.5], diverged_at=3)
    row, reached = Timeline(6, 1, True).curve(trial, 1)
    assert row[:reached].tolist() == pytest.approx([1, 1, math.nan, math.nan], nan_ok=True)


def ledger_with(*ended, running=0):
    ledger = Ledger(1)
    for length in (*ended, running):
        trial = ledger.add(Trial({}))
        for step in range(1, length + 1):
            ledger.record(trial, step, 1.0, 1)
        ledger.set_status(trial, "finished" if trial < len(ended) else "paused")
    return ledger


@pytest.mark.parametrize(
    ("ledger", "length", "known"),
    [
        (ledger_with(running=20), 64, False),
        (ledger_with(3), 16, False),
        (ledger_with(3, 30, 30), 30, True),
        (ledger_with(5, 5, running=20), 64, False),
    ],
)
def test_the_length_is_learned_only_from_ends_that_bear_each_other_out(ledger, length, known):
    assert timeline_of(ledger, None) == Timeline(length, 1, known)
