import math

import numpy as np
import pytest

from dabo import Study
from dabo._history.grid import step_grid
from dabo._history.timeline import Timeline, timeline_of
from dabo._history.trial import Report
from dabo._history.warping import Warping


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


def curve(steps, values):
    reports = [Report(step, value, 0, None) for step, value in zip(steps, values, strict=True)]
    row, reached = Timeline(6, 1, True).curve(reports)
    return row[:reached]


def test_gaps_are_interpolated_and_the_sign_applied():
    assert Warping(-1).losses(curve([2, 4], [1.0, 3.0])).tolist() == [-1, -1, -2, -3]


def test_a_curve_is_nan_from_its_divergence_on():
    row = curve([1, 3, 4], [1.0, math.inf, 0.5])
    assert row.tolist() == pytest.approx([1, 1, math.nan, math.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("ended", "running", "length", "known"),
    [([], 20, 64, False), ([3], 0, 16, False), ([3, 30, 30], 0, 30, True), ([5, 5], 20, 64, False)],
)
def test_the_length_is_learned_only_from_ends_that_bear_each_other_out(
    ended, running, length, known
):
    study = Study(candidates=[{}] * (len(ended) + 1))
    for trial, steps in enumerate([*ended, running]):
        for step in range(1, steps + 1):
            study.tell(trial, step, 1.0, charge=True)
    for trial in range(len(ended)):
        study.finish(trial)
    assert timeline_of(study.record) == Timeline(length, 1, known)
