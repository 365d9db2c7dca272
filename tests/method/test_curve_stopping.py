"""DA-LCE's stopping rule, alone and as Optuna's pruner."""

import math
import pickle

import numpy as np
import optuna
import pytest

from dabo import DaboError, Forecast
from dabo._dalce import stopping as curve_stopping
from dabo._dalce.stopping import StoppingRule
from dabo.schedulers.optuna import REASON, DALCEPruner

STEPS = np.arange(1, 31)


def decay(floor, rate=0.8, start=0.5):
    return floor + start * np.exp(-rate * STEPS)


def reports(values):
    return range(1, len(values) + 1), values


def judge(values, others, mode="min", **options):
    return StoppingRule(mode, **options).judge(reports(values), list(map(reports, others)), 30)


def run_study(curves, pruner=None, direction="minimize", asks_every=1):
    def objective(trial):
        for step, value in enumerate(curves[trial.number], start=1):
            trial.report(value, step)
            if step % asks_every == 0 and trial.should_prune():
                raise optuna.TrialPruned
        return value

    study = optuna.create_study(pruner=pruner or DALCEPruner(max_t=30), direction=direction)
    study.optimize(objective, n_trials=len(curves))
    return study


def test_a_hopeless_run_stops_and_a_promising_one_goes_on():
    leader = [0.9 - decay(0)]
    assert "chance to beat 0.9 by step 30" in judge(0.35 - decay(0)[:10] / 3, leader, "max")
    assert judge(0.95 - decay(0, 0.3)[:5], leader, "max") is None
    assert judge([0.5, math.nan], [], "max") == "diverged at step 2"


def test_the_leader_the_first_run_and_the_grace_period_are_spared():
    flat = decay(2)[:12]
    assert judge(flat, [decay(0.1)])
    assert judge(flat, [decay(2.4)]) is None
    assert judge(flat, []) is None
    assert judge(flat, [decay(0.1)], grace_period=13) is None
    assert judge(flat[:2], [decay(1e-9)], min_chance=1) is None


def test_a_reward_may_pass_one_once_another_has():
    assert judge([0.1, 0.35, 0.6, 0.9], [np.linspace(0.1, 1.2, 30)], "max") is None


def test_the_same_forecast_counts_for_more_where_finished_runs_gained_little(monkeypatch):
    slim = Forecast([0, 0.5, 9], [0.024, 0.976])
    monkeypatch.setattr(curve_stopping.CurveForecaster, "forecasts", lambda *_: [slim])
    early = [np.full(30, 0.5)] * 3
    late = [np.where(STEPS < 20, 0.9, 0.5)] * 3
    assert judge([0.95] * 7, early)
    assert judge([0.95] * 5, early) is None
    assert judge([0.85] * 15, early)
    assert judge([0.85] * 15, late) is None


@pytest.mark.parametrize(("sign", "direction"), [(1, "minimize"), (-1, "maximize")])
@pytest.mark.parametrize("slow", [decay(0.1, 0.25, 40), decay(0.3, 0.1, 2)], ids=["far", "slow"])
def test_the_pruner_spares_a_slow_starter(slow, sign, direction):
    curves = [sign * curve for curve in (decay(0.5), decay(0.51), decay(0.52), slow)]
    assert run_study(curves, direction=direction).best_trial.number == 3


@pytest.mark.parametrize("asks_every", [1, 7])
def test_the_pruner_saves_most_steps_where_curves_do_not_cross(asks_every):
    floors = np.random.default_rng(0).uniform(0.1, 1, 24)
    study = run_study([floor + 0.5 / STEPS for floor in floors], asks_every=asks_every)
    assert study.best_trial.number == floors.argmin()
    assert sum(trial.last_step for trial in study.trials) < 0.5 * 24 * 30


@pytest.mark.parametrize("nothing", [math.nan, math.inf])
def test_no_value_yet_is_not_divergence(nothing):
    def after(steps, floor):
        return np.where(steps < STEPS, decay(floor), nothing)

    study = run_study([after(4, 0.5), after(7, 0.1), after(30, 0), [1, 0.9, nothing, 0]])
    assert study.best_trial.number == 1
    assert [trial.user_attrs[REASON] for trial in study.trials[2:]] == [
        "no finite value by step 18",
        "diverged at step 3",
    ]


def test_min_chance_sets_how_soon_the_pruner_acts():
    curves = [decay(0.5), decay(0.52, 0.4)]
    never, usual, soon = (
        run_study(curves, DALCEPruner(30, min_chance=chance)).trials[1].last_step
        for chance in (0, 0.04, 1)
    )
    assert soon < usual <= never == 30
    with pytest.raises(DaboError, match="min_chance"):
        DALCEPruner(30, min_chance=5)


def test_a_pruner_that_the_release_pickled_goes_on():
    pruner = DALCEPruner.__new__(DALCEPruner)
    vars(pruner).update(_max_t=30, _grace_period=0, _model=None)
    study = run_study([decay(0.1), decay(2)], pickle.loads(pickle.dumps(pruner)))
    assert study.trials[1].last_step < 30
