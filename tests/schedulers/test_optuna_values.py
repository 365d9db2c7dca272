"""In Optuna the returned value rules: with constraints, several objectives and earlier runs."""

import json
import math
import pickle

import numpy as np
import optuna
import pytest

from dabo import DaboError
from dabo.logs import Run, Runs
from dabo.logs.optuna_reading import Reading, reading_of
from dabo.logs.optuna_trials import add_report, reports_of
from dabo.schedulers.optuna import DABOPruner, DABOSampler, should_prune
from dabo.schedulers.optuna._earlier import stored_runs

PRUNED = optuna.trial.TrialState.PRUNED


def study_of(**options):
    sampler = DABOSampler(max_t=8, seed=0, warm_start=options.pop("warm_start", None))
    return optuna.create_study(sampler=sampler, pruner=DABOPruner(), **options)


def trained(trial, loss):
    for epoch in range(8):
        trial.report(loss + 0.5 / (epoch + 1), epoch)
        if trial.should_prune():
            raise optuna.TrialPruned
    return loss + 0.5 / 8


def late(study):
    return np.median([trial.params["x"] for trial in study.trials[-10:]])


def test_what_reports_mean_is_learned():
    curves = [[3 + gap, gap, 1 + gap] for gap in (1, 2, 4, 5)]
    assert reading_of([]) is None
    assert reading_of([(curves[0], 2)]) == Reading("last")
    assert reading_of([(curves[0], 1)]) == Reading("min")
    assert reading_of([(own, 9 - own[-1]) for own in curves[:3]]) is None
    assert reading_of([(own, 9 - own[-1]) for own in curves])([1, 2]) == pytest.approx([8, 7])
    assert reading_of(list(zip(curves, [1, 0, 0, 1], strict=True))) is None


def test_a_reported_loss_is_evidence_of_a_returned_accuracy():
    study = study_of(direction="maximize")
    study.optimize(lambda t: 1 - trained(t, (t.suggest_float("x", 0, 1) - 0.8) ** 2) / 2, 25)
    assert abs(study.best_params["x"] - 0.8) < 0.05 and abs(late(study) - 0.8) < 0.2
    assert study.get_trials(states=[PRUNED])


def test_reports_that_tell_nothing_prune_nothing():
    def objective(trial):
        trained(trial, trial.number % 2)
        return (trial.suggest_float("x", 0, 1) - 0.8) ** 2

    study = study_of()
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1) * 0 + objective(trial), 16)
    assert abs(study.best_params["x"] - 0.8) < 0.05


@pytest.mark.parametrize("others", [4, 7])
def test_a_running_mean_over_folds_counts_at_its_end(others):
    def objective(trial):
        x, errors = trial.suggest_float("x", 0, 1), []
        for fold, (floor, centre) in enumerate([(0.1, 0.2), *[(0.4, 0.9)] * others]):
            errors.append(floor + (x - centre) ** 2)
            trial.report(np.mean(errors), fold)
        return np.mean(errors)

    study = optuna.create_study(sampler=DABOSampler(max_t=1 + others, seed=0))
    study.optimize(objective, 25)
    assert 0.65 < late(study) < 0.95


@pytest.mark.skipif(not hasattr(optuna.Trial, "set_constraint"), reason="it came with Optuna 5")
@pytest.mark.parametrize("early", [True, False])
def test_constraints_are_honoured(early):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        if early:
            trial.set_constraint("size <= 3", x - 0.3)
        loss = trained(trial, 1 - x)
        if not early:
            trial.set_constraint("size <= 3", x - 0.3)
        return loss

    (study := study_of()).optimize(objective, 25)
    assert 0.22 < study.best_params["x"] <= 0.3 and late(study) < 0.5


def test_several_objectives_are_pruned():
    def objective(trial):
        size, x = trial.suggest_float("size", 1, 100, log=True), trial.suggest_float("x", 0, 1)
        for step in range(8):
            values = size**-0.5 + (x - 0.3) ** 2 + math.exp(-step / 2), -size
            if should_prune(trial, values, step):
                raise optuna.TrialPruned
        return values

    (study := study_of(directions=["minimize", "maximize"])).optimize(objective, 30)
    sizes = [trial.params["size"] for trial in study.best_trials]
    assert study.get_trials(states=[PRUNED]) and min(sizes) < 4 and max(sizes) > 30
    with pytest.raises(DaboError, match="2 values"):
        should_prune(study.ask(), [1.0], 0)


def test_an_earlier_study_is_read_once_and_stored(tmp_path):
    def objective(trial):
        return trained(trial, (trial.suggest_float("x", 0, 1) - 0.1) ** 2)

    earlier = optuna.create_study(
        storage=f"sqlite:///{tmp_path}/a.db", sampler=optuna.samplers.RandomSampler(0)
    )
    earlier.optimize(objective, 12)
    (study := study_of(warm_start=f"sqlite:///{tmp_path}/a.db")).optimize(objective, 1)
    (tmp_path / "a.db").unlink()
    study.optimize(objective, 3)
    (cold := study_of()).optimize(objective, 1)
    assert study.trials[0].params == cold.trials[0].params
    assert study.trials[1].params["x"] <= earlier.best_params["x"]


def earlier_runs(count):
    rng, steps = np.random.default_rng(0), np.arange(1.0, 9)
    found = []
    for place in range(count):
        configs = [{"x": x, "y": y, "db": f"hunter{x}"} for x, y in rng.random((96, 2)).tolist()]
        runs = [Run("", config, steps, config["x"] + 1 / steps) for config in configs]
        found.append(Runs(f"run {place}", "loss", "min", "step", runs, []))
    return found


def test_what_is_stored_fits_mysql_and_holds_only_the_studys_parameters():
    study = study_of(warm_start=earlier_runs(5))
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1), 1)
    assert [list(run.configs) for run in stored_runs(study)] == [["x"]] * 5
    sizes = [len(json.dumps(value)) for value in study.user_attrs.values()]
    assert max(sizes) <= 65_535 < sum(sizes)
    study.optimize(lambda trial: trial.suggest_float("y", 0, 1), 1)
    assert [sorted(run.configs) for run in stored_runs(study)] == [["x", "y"]] * 5
    assert b"hunter" not in pickle.dumps(study)


def test_runs_stored_in_one_attribute_are_still_read():
    run = {"event": "memory", "time": 0, "name": "old", "metric": "loss", "mode": "min", "best": 0}
    run |= {"configs": {"x": [0.1, 0.9]}, "curves": [[0.0] * 16, [1.0] * 16]}
    study = study_of(warm_start="deleted since")
    study.set_user_attr("dabo_earlier_runs", json.dumps([run]))
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1), 2)
    assert [each.name for each in stored_runs(study)] == ["old"]


def test_a_study_is_not_its_own_earlier_run(tmp_path):
    url = f"sqlite:///{tmp_path}/a.db"
    study = optuna.create_study(storage=url, sampler=optuna.samplers.RandomSampler(0))
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1), 3)
    study.sampler = DABOSampler(warm_start=url)
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1), 1)
    assert stored_runs(study) == []


def test_a_long_trials_reports_of_several_objectives_fit_mysql():
    trial = (study := optuna.create_study(directions=["minimize"] * 4)).ask()
    for step in range(700):
        add_report(trial, step, [-math.pi * 1e-100] * 4)
    sizes = [len(json.dumps(value)) for value in trial.user_attrs.values()]
    assert max(sizes) <= 65_535 < sum(sizes)
    assert list(reports_of(study.trials[0])) == list(range(700))
