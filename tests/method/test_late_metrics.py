"""Constrained metrics in reports of their own."""

import warnings
from types import SimpleNamespace

import pytest

from dabo._history.state import State
from dabo._scheduling.driver import Driver, Timing
from dabo._scheduling.pausing import Result
from dabo._scheduling.search import Search


def one_trial(time_attr, max_t=9):
    settings = {"mode": "min", "time_attr": time_attr, "max_t": max_t, "constraints": ("ms <= 20",)}
    search = Search(State(), seed=0, **settings)
    search.add_baseline(search.state.trials[search.add({"x": 0})].config)
    backend = SimpleNamespace(samples=1, saving="with reports", adaptive=False, exhausted=True)
    backend.has_room, backend.timing = lambda running: True, Timing
    driver = Driver(search, backend, pause=False)
    assert driver.next_trial() == 0
    return driver, search.state


@pytest.mark.parametrize("first", ["value", "metric"])
@pytest.mark.parametrize("progress", ["in both", "in the value's", "counted"])
def test_it_is_credited_to_the_value_beside_it(first, progress):
    driver, state = one_trial("training_iteration" if progress == "counted" else "epoch")
    count = 0
    for epoch, (loss, ms) in enumerate([(0.9, 30), (0.5, 10), (0.2, 25)], start=1):
        pair = [(loss, {}), (None, {"ms": ms})]
        for value, scalars in pair if first == "value" else pair[::-1]:
            count += 1
            step = count if progress == "counted" else epoch
            step = None if progress == "in the value's" and value is None else step
            driver.report(0, Result(step, value, scalars=scalars))
    trial = state.trials[0]
    assert [trial.metrics_at(step)["ms"] for step in trial.steps] == [30, 10, 25]
    for folded in (state, State.from_events(state.events * 2)):
        assert folded.winner.value == folded.baseline.value == 0.5


def test_a_function_may_report_it_once_it_has_trained():
    driver, state = one_trial("training_iteration", max_t=2)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert [driver.report(0, Result(step, 1 / step)) for step in (1, 2)] == ["continue"] * 2
        assert driver.report(0, Result(3, None, scalars={"ms": 12})) == "stop"
    assert (state.winner.step, state.spent) == (2, 2)


def test_one_that_never_comes_costs_one_report_and_is_named():
    driver, state = one_trial("epoch", max_t=1)
    driver.report(0, Result(1, 0.5))
    with pytest.warns(UserWarning, match="none has reported 'ms'"):
        assert driver.report(0, Result(2, 0.1)) == "stop"
    assert (state.winner, state.trials[0].step) == (None, 1)
