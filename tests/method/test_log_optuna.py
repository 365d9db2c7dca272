"""A stored Optuna study counts by what its objective returned."""

import math

import optuna
import pytest
from ray import tune
from typer.testing import CliRunner

from dabo import Study
from dabo._space.space import Space
from dabo.cli import build_app
from dabo.logs import read_runs
from dabo.logs.optuna_trials import add_report
from dabo.report.sources import record_of


@pytest.fixture
def stored(tmp_path):
    """Runs an objective into a journal, and returns the study and the file."""

    def run(objective, count=10, **options):
        path = str(tmp_path / "journal.log")
        storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(path))
        sampler = optuna.samplers.RandomSampler(0)
        study = optuna.create_study(storage=storage, sampler=sampler, **options)
        study.optimize(objective, count)
        return study, path

    return run


def winner(path):
    record = record_of(path)
    return record.trials[record.winner.trial].name, record.winner.value


OBJECTIVES = {
    "a loss, then an accuracy": (lambda x, step: x + 1 / (1 + step), lambda x: 1 - x),
    "a mean that is lucky at first": (lambda x, step: x if step else 9 - x, lambda x: x),
    "reports that tell nothing": (lambda x, step: math.sin(1e4 * x), lambda x: x),
    "the best before it diverged": (lambda x, step: x if step < 2 else math.nan, lambda x: x),
    "no reports": (None, lambda x: x),
}


@pytest.mark.parametrize("count", [3, 10])
@pytest.mark.parametrize("kind", OBJECTIVES)
def test_optunas_best_trial_wins(stored, kind, count):
    reported, returned = OBJECTIVES[kind]

    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        for step in range(3 * bool(reported)):
            trial.report(reported(x, step), step)
        return returned(x)

    study, path = stored(objective, count, direction="maximize")
    assert winner(path) == (f"trial {study.best_trial.number}", study.best_value)
    (run,) = Study({"x": tune.uniform(0, 1)}, warm_start=path).record.earlier_runs
    assert (run.configs["x"][0], run.best) == (study.best_params["x"], study.best_value)


def test_a_pruned_trial_is_read_in_the_returned_unit_and_cannot_win(stored):
    def objective(trial):
        x = trial.suggest_float("x", 1, 2) * (trial.number > 0)
        trial.report(x, 0)
        if not x:
            raise optuna.TrialPruned
        return 10 - x

    study, path = stored(objective, direction="maximize")
    assert read_runs(path).runs[0].values == pytest.approx([10])
    assert read_runs(path, metric="reported", mode="min").runs[0].values.tolist() == [0]
    assert winner(path)[1] == study.best_value


@pytest.mark.skipif(not hasattr(optuna.Trial, "set_constraint"), reason="it came with Optuna 5")
def test_a_trial_that_breaks_a_constraint_cannot_win(stored):
    def objective(trial):
        trial.set_constraint("size", (x := trial.suggest_float("x", 0, 1)) - 0.6)
        return -x

    study, path = stored(objective)
    assert winner(path)[1] == study.best_value > min(trial.value for trial in study.trials)


@pytest.mark.parametrize("reports", [0, 3])
def test_several_objectives_give_optunas_front(stored, reports):
    def objective(trial):
        x, y = (trial.suggest_float(name, 0, 1) for name in "xy")
        for step in range(reports):
            add_report(trial, step, [x + y + 2 - step, x])
        return x + y, x

    study, path = stored(objective, directions=["minimize", "maximize"])
    front = {best.config["x"] for best in record_of(path).front}
    assert front == {trial.params["x"] for trial in study.best_trials} and len(front) > 1
    with pytest.warns(optuna.exceptions.ExperimentalWarning):
        study.set_metric_names(["cost", "speed"])
    runs = read_runs(path, metric="speed")
    assert (runs.mode, len(runs.runs[0].steps)) == ("max", reports or 1)
    assert {best.config["x"] for best in record_of(runs).front} == front


def test_declared_ranges_are_kept(stored):
    def objective(trial):
        rate = trial.suggest_float("rate", 1e-5, 1e-3 if trial.number else 1e-2, log=True)
        return rate + trial.suggest_categorical("layers", [1, 2, 3, 4])

    space = {"layers": tune.choice([1, 2, 3, 4]), "rate": tune.loguniform(1e-5, 1e-2)}
    assert record_of(stored(objective, 2)[1]).settings.space == Space(space).to_json()


def test_each_study_of_a_journal_is_an_earlier_run_and_none_has_a_forecast(stored):
    for name in "ab":
        _, path = stored(lambda trial: trial.suggest_float("x", 0, 1), 2, study_name=name)
    assert len(Study({"x": tune.uniform(0, 1)}, warm_start=path).record.earlier_runs) == 2
    result = CliRunner().invoke(build_app(), ["forecast", path, "--study", "a"])
    assert "must call trial.report" in f"{result.output} {result.exception}"
