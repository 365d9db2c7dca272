"""Checkpoints that load, but lack the state of the optimiser or of the schedule."""

import warnings

import numpy as np
import pytest

from dabo._history.state import State
from dabo._scheduling.resume_harm import HarmDetector
from dabo.benchmarks.data.table import Row
from dabo.benchmarks.replay.backend import SimulatedBackend
from dabo.benchmarks.replay.simulation import Setup, play
from dabo.forecast import Forecast

UNIFORM = Forecast(np.array([0.0, 1.0]), np.array([1.0]))


def resumes_until_alarm(sign, continued, resumed):
    detector = HarmDetector(sign)
    for count, values in enumerate(zip(continued, resumed, strict=True)):
        for was_resumed, value in enumerate(values):
            detector.expect(0, UNIFORM, resumed=bool(was_resumed))
            if detector.observe(0, value if sign > 0 else 1 - value, {}):
                return count
    return None


@pytest.mark.parametrize("sign", [1, -1])
def test_reports_that_are_worse_only_after_resumes_are_noticed(sign):
    usual = np.random.default_rng(0).random(40)
    assert resumes_until_alarm(sign, usual, 1 - usual / 50) < 12
    assert resumes_until_alarm(sign, usual, usual / 50) is None


@pytest.mark.parametrize("power", [1, 0.2], ids=["calibrated", "too hopeful"])
def test_whole_checkpoints_seldom_raise_an_alarm_whatever_the_forecasts_errors(power):
    searches = np.random.default_rng(0).random((50, 2, 40)) ** power
    assert sum(resumes_until_alarm(1, *search) is not None for search in searches) <= 1


@pytest.mark.parametrize(("key", "cyclic", "noticed"), [
    ("lr", False, True), ("train/Learning-Rate", False, True), ("lr", True, False),
    ("clr_loss", False, False),
])  # fmt: skip
def test_a_learning_rate_that_starts_again_at_each_resume_is_named(key, cyclic, noticed):
    detector, said = HarmDetector(1), []
    for trial in range(3):
        for step, rate in enumerate([0.1, 0.05, 0.1 if cyclic else 0.02, 0.01, 0.1]):
            detector.expect(trial, None, resumed=step == 4)
            said.append(detector.observe(trial, 1.0, {key: rate}))
    assert any(repr(key) in each for each in said if each) == noticed


class Forgetful(SimulatedBackend):
    """A trial's first report after a resume is set back, though not to its start."""

    harm = 0.0

    def report(self, row, step, value, last):
        resumed = 0 < self._on_workers[row][1] == step - 1
        return super().report(row, step, value + self.harm * resumed, last)


@pytest.mark.parametrize("harm", [0, 0.06])
def test_pausing_stops_with_one_warning_and_stays_off_after_a_restore(toy, scripted, harm):
    shares = np.arange(1, 13) / 12
    rows = [Row(c, np.array([toy.loss(c, share) for share in shares])) for c in toy.pool(40)]
    setup = Setup(400)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        knows = scripted(toy.loss, 0.05)
        backend = Forgetful(rows, setup, max_t=12, seed=0, model=knows, start_all=True)
        backend.harm = harm
        list(play(rows, backend, setup))
    assert ["seems to lack" in str(each.message) for each in caught] == [True] * bool(harm)
    events = backend.state.events
    assert State.from_events(events).settings.resumes_harm == bool(harm)
    if harm:
        noticed = next(
            i for i, e in enumerate(events) if "resumes_harm" in getattr(e, "changes", ())
        )
        later = [event.decision.action for event in events[noticed:] if event.kind == "decision"]
        assert later and "pause" not in later
