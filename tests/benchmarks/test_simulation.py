import math

import pytest

from dabo.benchmarks.data.table import Row, Table
from dabo.benchmarks.replay.simulation import Setup, simulate
from dabo.errors import DaboError


class Script:
    """Hands out rows in a fixed order, and pauses each after one step unless `to_end`."""

    def __init__(self, *rows, to_end=False):
        self.rows, self.to_end, self.reports = iter(rows), to_end, []

    def next_row(self):
        return next(self.rows, None)

    def report(self, row, step, value, last):
        self.reports.append((row, step, value, last))
        return self.to_end


def test_a_resumed_run_goes_on_from_where_it_was(table_of):
    script = Script(0, 1, 0)
    trace = simulate(table_of([5, 1], [4, 3], [6, 6]), script, Setup())
    assert script.reports == [(0, 1, 5, False), (1, 1, 4, False), (0, 2, 1, True)]
    assert trace.regret_over(5).tolist() == [1, 1, 0, 0, 0]


def test_short_and_diverged_runs_end_where_their_records_do(table_of):
    trace = simulate(
        table_of([5], [4, math.nan, 0], [3, 2, 1]), Script(0, 1, 2, to_end=True), Setup()
    )
    assert trace.rows.tolist() == [0, 1, 1, 2, 2, 2]


def test_workers_overlap_on_the_recorded_times():
    rows = [
        Row.recorded({"x": x}, [9, x], seconds=[time] * 2) for x, time in enumerate([5, 2, 1.5])
    ]
    table = Table.of("task", "min", rows)
    trace = simulate(table, Script(0, 1, 2, to_end=True), Setup(workers=2))
    assert trace.rows.tolist() == [1, 1, 0, 2, 2, 0]
    assert trace.clock.tolist() == [2, 4, 5, 5.5, 7, 10]


@pytest.mark.parametrize("workers", [1, 7, 64])
def test_the_budget_is_spent_exactly(make_table, workers):
    trace = simulate(make_table(100), Script(*range(100), to_end=True), Setup(150, workers))
    assert len(trace.rows) == 150
    assert trace.clock[-1] == math.ceil(150 / workers)


def test_a_replay_can_end_at_the_best_value(table_of):
    script = Script(0, 1, to_end=True)
    trace = simulate(table_of([1, 7, 3], [4, 5], mode="max"), script, Setup(until_best=True))
    assert trace.rows.tolist() == [0, 0]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_row_that_has_ended_or_is_running_cannot_be_chosen(table_of, workers):
    with pytest.raises(RuntimeError, match="row 0"):
        simulate(table_of([1], [2]), Script(0, 0), Setup(workers=workers))


@pytest.mark.parametrize("terms", [{"workers": 0}, {"workers": 65}, {"budget": 0}, {"pool": 0}])
def test_impossible_terms_are_refused(terms):
    with pytest.raises(DaboError, match=next(iter(terms))):
        Setup(**terms)


def test_a_switch_costs_its_seconds_at_each_start_and_resume(table_of):
    table, setup = table_of([5, 1], [4, 3]), Setup(switch_seconds=10)
    assert simulate(table, Script(0, 1, 0), setup).clock.tolist() == [11, 22, 33]
    assert simulate(table, Script(0, 1, to_end=True), setup).clock.tolist() == [11, 12, 23, 24]


@pytest.mark.parametrize("every", [0, 2])
def test_a_row_cannot_be_resumed_where_it_has_no_checkpoint(table_of, every):
    with pytest.raises(RuntimeError, match="no checkpoint"):
        simulate(table_of([5, 1], [4, 3]), Script(0, 1, 0), Setup(checkpoint_every=every))
