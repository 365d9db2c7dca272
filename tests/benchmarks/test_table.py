import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dabo.benchmarks.data.table import Row, Table, mark_diverged
from dabo.errors import DaboError

NAN = math.nan


@pytest.mark.parametrize("mode, sign", [("min", 1), ("max", -1)])
def test_regret_runs_from_the_median_rows_best_to_the_tables_best(table_of, mode, sign):
    table = table_of(*(sign * np.array(c) for c in ([4, 1], [3, 5], [1e9, 1e6])), mode=mode)
    seen = sign * np.array([NAN, 1e9, 2.5, 4, NAN, 1])
    assert_allclose(table.regret(seen), [1, 1, 0.75, 0.75, 0.75, 0])


def test_regret_is_defined_where_most_runs_diverge_or_tie(table_of):
    assert_allclose(table_of([1], [3], [NAN], [NAN], [NAN]).regret([NAN, 2, 1]), [1, 0.5, 0])
    assert_allclose(table_of([1], [1], [2]).regret([2, 1]), [1, 0])


@pytest.mark.parametrize(
    "record, shown",
    [
        ([3, 2], [3, 2]),
        ([3, math.inf, 1], [3, NAN]),
        ([3, -math.inf], [3, NAN]),
        ([3, None, 1], [3, NAN]),
        ([], [NAN]),
        (None, [NAN]),
    ],
)
def test_a_run_ends_with_nan_at_its_first_missing_step(record, shown):
    assert_array_equal(Row.recorded({}, record).curve, shown)


def test_a_diverged_run_never_lengthens_its_task():
    runs = [([3, 2], True), ([3], True), ([3, NAN], True), ([3], False)]
    rows = mark_diverged([(Row.recorded({}, curve), flag) for curve, flag in runs])
    for row, shown in zip(rows, ([3, 2], [3, NAN], [3, NAN], [3]), strict=True):
        assert_array_equal(row.curve, shown)


def test_steps_with_no_usable_time_take_the_runs_median():
    assert Row.recorded({}, [5, 4, 3, 2], seconds=[2, NAN, 4]).seconds.tolist() == [2, 3, 4, 3]
    assert Row.recorded({}, [5], seconds=[0]).seconds_of(1) == 1


def test_duplicates_count_once_but_another_seed_counts():
    rows = [Row.recorded({"x": 1}, curve) for curve in ([2, 1], [2, 1], [3, 1, 0])]
    table = Table.of("task", "min", rows)
    assert (len(table.rows), table.max_t) == (2, 3)


def test_a_pool_always_holds_a_finite_run(table_of):
    table = table_of([1], *[[NAN]] * 20)
    assert table.sample(1, np.random.default_rng(0)).regret([1]).tolist() == [0]


def test_a_table_that_cannot_be_replayed_is_refused(table_of):
    with pytest.raises(DaboError, match="no run with a finite value"):
        table_of([NAN], [])
    with pytest.raises(DaboError, match="'min' or 'max'"):
        table_of([1], mode="lowest")
