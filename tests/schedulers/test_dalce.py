"""DA-LCE as a Tune scheduler and as an Optuna pruner."""

import math
import subprocess
import sys

import optuna
import pytest
from ray import tune

from dabo import DaboError
from dabo._dalce.stopping import StoppingRule
from dabo.schedulers.optuna import REASON, DALCEPruner
from dabo.schedulers.tune import DALCEScheduler

VALUES = [0.4, 0.3, 0.95, 0.9, 0.85, 1.0]


def lengths(lab, scheduler, train=None, **options):
    analysis = tune.run(
        train or lab.function(20, every=0),
        config={"x": tune.grid_search(VALUES)},
        scheduler=scheduler,
        resources_per_trial={"cpu": 2},
        max_concurrent_trials=1,
        reuse_actors=True,
        storage_path=str(lab.folder),
        name="experiment",
        verbose=0,
        **{"metric": "loss", "mode": "min", **options},
    )
    return [trial.last_result["training_iteration"] for trial in analysis.trials]


def test_scheduler_learns_the_length_and_stops_hopeless_trials_with_a_reason(lab):
    scheduler = DALCEScheduler(grace_period=3)
    steps = lengths(lab, scheduler)
    assert steps[0] == 20
    assert all(3 <= step <= 12 for step in steps[2:])
    assert len(scheduler.reasons) == sum(step < 20 for step in steps)
    assert all("chance to beat" in why and "step 20" in why for why in scheduler.reasons.values())


def test_scheduler_maximises_counts_from_zero_and_stops_at_max_t_or_nan(lab):
    def report(config, step):
        score = math.nan if config["x"] == 1.0 else 100 - 50 * lab.loss_at(config["x"], step)
        return {"score": score, "epoch": step - 1}

    scheduler = DALCEScheduler("score", "max", max_t=14, time_attr="epoch")
    steps = lengths(
        lab, scheduler, lab.function(20, every=0, report=report), metric=None, mode=None
    )
    assert (steps[0], steps[-1]) == (15, 3)
    assert max(steps[2:]) < 12


@pytest.mark.slow
def test_scheduler_survives_a_forecaster_fault(lab, monkeypatch):
    monkeypatch.setattr(StoppingRule, "judge", lambda *arguments: 1 / 0)
    with pytest.warns(UserWarning, match="forecaster failed"):
        assert lengths(lab, DALCEScheduler(max_t=3)) == [3] * 6


WORKER = """
import math, sys, optuna
from dabo.schedulers.optuna import DALCEPruner

def objective(trial):
    x = trial.suggest_float("x", 0, 1)
    for step in range(20):
        accuracy = (1 - 2 * (x - 0.3) ** 2) * (1 - math.exp(-(step + 1) / 3))
        trial.report(accuracy, step)
        if trial.should_prune():
            raise optuna.TrialPruned
    return accuracy

optuna.load_study(
    study_name="shared",
    storage=sys.argv[1],
    sampler=optuna.samplers.RandomSampler(int(sys.argv[2])),
    pruner=DALCEPruner(max_t=20, grace_period=2),
).optimize(objective, n_trials=12)
"""


@pytest.mark.slow
def test_pruner_in_a_study_that_two_processes_share(tmp_path):
    storage = f"sqlite:///{tmp_path}/study.db"
    study = optuna.create_study(study_name="shared", storage=storage, direction="maximize")
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, storage, seed]) for seed in "01"]
    assert [worker.wait() for worker in workers] == [0, 0]

    pruned = study.get_trials(states=[optuna.trial.TrialState.PRUNED])
    assert len(study.trials) == 24
    assert len(pruned) >= 8
    assert all(trial.last_step >= 2 for trial in pruned)
    assert all("chance to beat" in trial.user_attrs[REASON] for trial in pruned)
    assert sum(len(trial.intermediate_values) for trial in study.trials) < 0.7 * 24 * 20
    assert study.best_value > 0.97


def test_pruner_spares_a_trial_that_has_not_reported():
    assert not optuna.create_study(pruner=DALCEPruner(10)).ask().should_prune()


@pytest.mark.parametrize("build", [DALCEPruner, DALCEScheduler])
@pytest.mark.parametrize("arguments", [{"max_t": 0}, {"grace_period": 9, "max_t": 5}])
def test_a_wrong_argument_is_named(build, arguments):
    with pytest.raises(DaboError, match=next(iter(arguments))):
        build(**arguments)
