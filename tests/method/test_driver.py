"""The scheduler's own path, on the simulated clock. Numbers are other schedulers' issues."""

import math
import warnings
from collections import Counter
from dataclasses import dataclass, fields, replace

import numpy as np
import pytest
from ray import tune

from dabo._history.events import Started
from dabo._history.state import State
from dabo._posterior.forecaster import NetworkPosterior
from dabo._scheduling import driver
from dabo._scheduling.pausing import Result
from dabo._scheduling.search import Search
from dabo._space.space import Space
from dabo.benchmarks.data.table import Row
from dabo.benchmarks.replay.backend import SimulatedBackend
from dabo.benchmarks.replay.simulation import Setup, play
from dabo.policy import POLICIES, Policy
from dabo.record import Record


def loss_at(x, step):
    return 0.1 + 2 * (x - 0.3) ** 2 + math.exp(-step / 3) * (0.5 + x)


def row(x, loss=loss_at, steps=12):
    return Row({"x": x}, np.array([loss(x, step) for step in range(1, steps + 1)]))


def samples(count, **shape):
    return [row(x, **shape) for x in np.random.default_rng(0).random(count).tolist()]


@dataclass
class Outcome:
    record: Record
    order: list
    warnings: list

    @property
    def actions(self):
        return Counter(decision.action for decision in self.record.decisions)

    @property
    def fates(self):
        return Counter(trial.fate for trial in self.record.trials)


def run(rows, budget=None, *, workers=1, every=1, kind=SimulatedBackend, **options):
    """The simulation itself refuses a resume with no checkpoint, and a row that runs twice."""
    setup = Setup(budget, workers, checkpoint_every=every)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        backend = kind(rows, setup, **{"mode": "min", "max_t": 12, "seed": 0} | options)
        order = [step.row for step in play(backend.rows, backend, setup)]
    assert backend.state.spent == len(order)
    return Outcome(backend.state, order, [str(each.message) for each in caught])


def test_30265_44256_a_good_paused_trial_resumes_ahead_of_200_fresh_ones(scripted):
    ran = run(samples(230), 70, model=scripted(lambda c, share: loss_at(c["x"], 12 * share)))
    assert ran.fates["never started"] > 150
    turns = np.count_nonzero(np.diff(ran.order)) + 1
    assert turns > len(set(ran.order))


def test_27170_without_checkpoints_nothing_is_paused_and_it_warns_once():
    ran = run(samples(16), every=0)
    assert not ran.actions["pause"]
    assert ran.fates["killed"]
    assert len(ran.warnings) == 1
    assert "saves no checkpoints" in ran.warnings[0]


def test_27170_sparse_checkpoints_are_the_only_places_to_pause():
    ran = run(samples(8), 60, every=3, start_all=True)
    pauses = [decision.step for decision in ran.record.decisions if decision.action == "pause"]
    assert pauses
    assert all(step % 3 == 0 for step in pauses)
    assert ran.warnings == []


def test_a_checkpoint_only_at_the_end_does_not_prevent_kills():
    ran = run(samples(16), every=12, max_t=None)
    assert not ran.actions["pause"]
    assert ran.record.spent < 16 * 12 / 2


@pytest.mark.parametrize("every", [1, 0], ids=["pausing", "stop-only"])
def test_optuna_1447_one_bad_report_is_not_fatal(every):
    def loss(x, step):
        return loss_at(x, step) + 50 * (x == 0.3 and step == 4)

    # The baseline is finished first, so the other is not spared for being the leader.
    rows = [row(x, loss) for x in (0.6, 0.3)]
    ran = run(rows, every=every, baseline={"x": 0.6})
    at_spike = next(d for d in ran.record.decisions if (d.trial, d.step) == (1, 4))
    assert at_spike.action == "continue" and at_spike.forecast[1] < 0.5
    assert ran.record.best()[0].config == {"x": 0.3}


def test_optuna_1447_a_slow_start_is_not_fatal():
    def loss(x, step):
        return 1.25 * math.exp(-((step / 5) ** 2)) if x == 0.1 else 0.4 + loss_at(x, step) / 2

    ran = run([row(x, loss) for x in (0.3, 0.1, 0.5, 0.7, 0.9)], 40, start_all=True)
    assert ran.record.best()[0].config == {"x": 0.1}


def test_optuna_2441_2954_an_early_end_fixes_no_horizon_and_every_stop_has_a_reason():
    rows = [row(0.25, steps=2), *map(row, (0.3, 0.6, 0.8, 0.9, 1.0))]
    record = run(rows, max_t=None, start_all=True).record
    assert (record.trials[0].fate, record.trials[0].step) == ("finished", 2)
    assert record.best()[1].step == 12
    killed = [trial for trial in record.trials if trial.fate == "killed"]
    assert killed
    assert all("chance" in trial.reason for trial in killed)
    assert all(trial.reason for trial in record.trials)


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize(("nothing", "until"), [(math.nan, 2), (math.inf, 1), (math.nan, 9)])
def test_nan_or_infinity_before_the_first_value_means_nothing_yet(nothing, until, workers):
    rows = samples(12, loss=lambda x, step: nothing if step <= until else loss_at(x, step))
    ran = run(rows, workers=workers)
    assert ran.record.best()[1].step == 12
    assert ran.fates["diverged"] <= (0 if until <= 3 else 3)
    assert np.isfinite([d.forecast for d in ran.record.decisions if d.forecast]).all()


def test_a_trial_that_never_has_a_value_ends_cheaply_but_not_within_its_grace_period():
    rows = samples(12, loss=lambda x, step: math.nan if x > 0.7 else loss_at(x, step))
    for grace_period, given_up_at in [(None, 3), (5, 6)]:
        trials = run(rows, start_all=True, grace_period=grace_period).record.trials
        ends = {(trial.fate, trial.step) for trial in trials if trial.config["x"] > 0.7}
        assert ends == {("diverged", given_up_at)}


def test_grace_period():
    ran = run(samples(12), grace_period=4)
    assert min(Counter(ran.order).values()) >= 4
    assert ran.fates["killed"]


def test_a_long_grace_period_still_lets_trials_pause():
    assert run(samples(12), 48, grace_period=5).actions["pause"]


def test_pause_false_only_continues_or_stops():
    ran = run(samples(16), pause=False)
    assert max(len(trial.starts) for trial in ran.record.trials) == 1
    assert ran.fates["killed"]
    assert ran.warnings == []


def test_a_trial_whose_first_job_was_lost_in_a_crash_still_gets_a_report():
    search = Search(State(), None, mode="min", max_t=12, budget=30, seed=0)
    for x in (0.3, 0.31, 1.0):
        search.add({"x": x})
    search.tell(0, 1, 1.0, None)
    search.claim(2)
    search.log(Started(2))
    search.give_back(2, failed=False)
    assert search.ask() == 2
    assert search.state.decisions[-1].reason == "it must get one report"


def test_start_all():
    assert len(set(run(samples(20), start_all=True).order)) == 20


def test_log_scale_keeps_every_forecast_positive():
    ran = run(samples(12, loss=lambda x, step: loss_at(x, step) ** 4), 30, log_scale=True)
    assert min(d.forecast[0] for d in ran.record.decisions if d.forecast) > 0
    assert not ran.warnings


def test_a_forecaster_fault_gives_one_warning_and_the_run_goes_on(monkeypatch):
    monkeypatch.setattr(NetworkPosterior, "histogram", lambda *arguments: 1 / 0)
    ran = run(samples(12), 24)
    assert len(ran.warnings) == 1
    assert "division by zero" in ran.warnings[0]
    assert ran.record.spent == 24


def test_an_endless_pool_grows_with_the_trials_that_have_started():
    class Endless(SimulatedBackend):
        samples = property(lambda self: None, lambda self, count: None)

    ran = run(samples(1000, steps=1), 40, max_t=1, kind=Endless)
    assert len(ran.order) == 40
    assert 400 < ran.fates["never started"] <= 480


def test_a_large_pool_is_drawn_as_its_samples_start(monkeypatch):
    monkeypatch.setattr(driver, "LARGEST_POOL", 16)
    ran = run(samples(100), 60)
    assert 16 < len(ran.record.trials) <= 16 + len(set(ran.order))


def test_proposals_become_trials():
    space = Space({"x": tune.uniform(0, 1)})
    ran = run([], 60, space=space, train=lambda config: row(config["x"]))
    assert ran.record.spent == 60
    assert ran.record.best()[0].config["x"] == pytest.approx(0.3, abs=0.1)


@pytest.mark.parametrize("every", [0, 1, 5])
@pytest.mark.parametrize("budget", [7, 100, None])
def test_on_many_workers_the_budget_holds_and_the_events_fold_into_the_same_state(budget, every):
    record = run(samples(40), budget, workers=8, every=every).record
    assert record.settings.complete
    assert record.spent == (budget or record.spent)
    assert Record.from_events(record.events) == record


def test_events_that_were_written_twice_count_once():
    record = run(samples(12)).record
    again = Record.from_events([*record.events, *record.events[-40:]])
    assert again.spent == record.spent
    assert [(t.status, t.reports) for t in again.trials] == [
        (t.status, t.reports) for t in record.trials
    ]


def test_a_search_can_vary_any_setting_of_the_policy():
    eager = replace(POLICIES["default"], patience=0.05)
    assert run(samples(64), policy=eager).record.spent < run(samples(64)).record.spent
    assert len({eager, POLICIES["default"]}) == 2
    assert all(np.isfinite(getattr(eager, setting.name)).all() for setting in fields(Policy))


@pytest.mark.parametrize("counts_reports", [True, False], ids=["training_iteration", "epoch"])
@pytest.mark.parametrize("order", ["value first", "checkpoint first", "value twice"])
def test_a_checkpoint_may_come_in_a_report_of_its_own(order, counts_reports, scripted):
    class Split(SimulatedBackend):
        def next_row(self):
            return self._driver.next_trial()

        def report(self, trial, step, value, last):
            pair = [(value, None), (value if order == "value twice" else None, f"after {step}")]
            for half, (told, name) in enumerate(pair[:: -1 if order == "checkpoint first" else 1]):
                answer = self._driver.report(
                    trial, Result(2 * step - 1 + half if counts_reports else step, told, 1.0, name)
                )
                if answer != "continue":
                    assert half or answer == "stop", "the pause would lose a step or its value"
                    return False
            return True

    options = {"time_attr": "training_iteration", "max_t": 23} if counts_reports else {}
    options = {"time_attr": "epoch", "max_t": 12, "start_all": True, "seed": 0} | options
    knows = scripted(lambda config, share: loss_at(config["x"], 12 * share))
    backend = Split(samples(8), Setup(None), mode="min", model=knows, **options)
    assert len(list(play(backend.rows, backend, Setup(None)))) < 8 * 12 / 2
    assert any(decision.action == "pause" for decision in backend.state.decisions)
    winner, _ = backend.state.best()
    assert winner.fate == "finished"
    assert "after 5" in map(winner.checkpoints.get, winner.steps)


@pytest.mark.parametrize(("budget", "endless"), [(150, False), (None, False), (None, True)])
def test_a_searcher_that_waits_gets_every_sample_of_its_batch_started(budget, endless, monkeypatch):
    class Batches(SimulatedBackend):
        adaptive = True
        samples = property(lambda self: None if endless else 40, lambda self, count: None)

        def draw(self):
            trials = self.state.trials
            self.waiting = len(trials) % 4 == 0 and not all(t.reports for t in trials)
            self.waiting &= not self.exhausted
            return not self.waiting and super().draw()

    monkeypatch.setattr(driver, "_ENDLESS_POOL", (16, 16))
    ran = run(samples(200 if endless else 40), budget, kind=Batches)
    assert ran.record.settings.complete
    assert ran.record.spent == (budget or ran.record.spent)
    assert 16 <= len(set(ran.order)) < 200


def test_proposals_stop_at_the_number_of_samples_and_still_spend_the_budget():
    class Five(SimulatedBackend):
        samples = property(lambda self: 5, lambda self, count: None)

    space = Space({"x": tune.uniform(0, 1)})
    ran = run([], 55, kind=Five, space=space, train=lambda config: row(config["x"]))
    assert (len(ran.record.trials), ran.record.spent) == (5, 55)
