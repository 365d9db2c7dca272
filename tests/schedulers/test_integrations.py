"""Warm starts and loggers."""

from pathlib import Path

import pytest
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dabo import DaboError, DABOScheduler


def test_warm_start_from_an_asha_experiment(lab, foresight):
    earlier = tune.run(
        lab.function(8, every=0),
        config={"x": tune.grid_search([i / 11 for i in range(12)])},
        scheduler=ASHAScheduler(metric="loss", mode="min", max_t=8),
        resources_per_trial={"cpu": 2},
        reuse_actors=True,
        storage_path=str(lab.folder),
        name="earlier",
        verbose=0,
    )
    lab.trace.unlink()

    scheduler = DABOScheduler(max_t=8, budget=16, seed=0, warm_start=earlier.experiment_path)
    run = lab.run(lab.function(8), scheduler, num_samples=40)

    run.assert_nothing_wasted_or_lost()
    assert not any(trial.earlier for trial in run.record.trials)
    assert [len(each.curves) for each in run.record.earlier_runs] == [12]
    assert len(lab.steps()) == run.record.spent == 16
    _, second, *_ = (decision for decision in run.record.decisions if decision.action == "start")
    assert abs(run.record.trials[second.trial].config["x"] - 0.3) < 0.2
    assert scheduler.best.step == 8

    run = lab.run(
        lab.function(8), DABOScheduler(max_t=8, warm_start=earlier.experiment_path, seed=0)
    )
    assert run.fates["finished"]

    with pytest.raises(DaboError, match="there is no file or folder"):
        lab.run(lab.function(), DABOScheduler(warm_start=lab.folder / "nowhere"))


@pytest.mark.slow
def test_a_resumed_trial_is_one_unbroken_run_in_tensorboard_and_mlflow(lab, foresight, monkeypatch):
    from mlflow import MlflowClient
    from ray.air.integrations.mlflow import MLflowLoggerCallback

    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    uri = (lab.folder / "mlflow").as_uri()
    callbacks = [MLflowLoggerCallback(uri, experiment_name="dabo")]
    scheduler = DABOScheduler(max_t=12, budget=50, seed=0, propose=False)
    options = {"num_samples": 60, "callbacks": callbacks, "search_alg": lab.best_first()}
    run = lab.run(lab.function(), scheduler, **options)
    assert run.actions["resume"]
    assert run.fates["never started"]

    client = MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name("dabo").experiment_id])
    assert len(runs) == len(run.trained)
    assert {each.info.status for each in runs} == {"FINISHED"}
    run_ids = {each.info.run_name: each.info.run_id for each in runs}
    for trial in (trial for trial in run.record.trials if trial.reports):
        history = client.get_metric_history(run_ids[trial.name], "loss")
        assert [point.step for point in history] == run.trained[trial.id]
        [events] = Path(lab.experiment, trial.folder).glob("events.out.*")
        scalars = EventAccumulator(str(events)).Reload().Scalars("ray/tune/loss")
        assert [point.step for point in scalars] == run.trained[trial.id]
