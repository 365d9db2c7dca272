"""The model to ship under real Tune: Tune's own results, checkpoints, repeats and the front."""

import time
from pathlib import Path

import pytest
from ray import tune
from ray.tune import ResultGrid

import dabo
from dabo import DaboError, DABOScheduler


def overfitting(config, step):
    """The best trial is the worst by its end."""
    return {"loss": config["x"] + abs(step - 2) * (1 - config["x"]), "size": -config["x"]}


@pytest.mark.parametrize("deleting", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_tune_names_the_winner_and_its_checkpoint_outlives_num_to_keep(lab, capsys, deleting):
    options = {"grace_period": 5, "constraints": ["size <= -0.2"], "delete_checkpoints": deleting}
    scheduler = DABOScheduler(max_t=5, budget=15, seed=0, **options)
    run = lab.run(
        lab.function(5, report=overfitting),
        scheduler,
        config={"x": tune.grid_search([0.1, 0.3, 0.8])},
        num_samples=1,
        checkpoint_config=tune.CheckpointConfig(num_to_keep=1),
    )
    best = scheduler.best
    assert (best.config, best.step, best.metrics["size"]) == ({"x": 0.3}, 2, -0.3)
    assert Path(best.checkpoint.path, "step").read_text() == "2"
    assert len(list(Path(lab.experiment).glob("*/checkpoint_*"))) == 4
    assert best.checkpoint.path in capsys.readouterr().out
    for analysis in (
        run.analysis,
        tune.ExperimentAnalysis(lab.experiment, default_metric="loss", default_mode="min"),
    ):
        assert analysis.best_config == best.config
        assert analysis.best_result["loss"] == overfitting(best.config, 5)["loss"]
        result = ResultGrid(analysis).get_best_result()
        offered = (
            analysis.best_checkpoint,
            result.checkpoint,
            result.get_best_checkpoint("loss", "min"),
        )
        assert {each.path for each in offered} == {best.checkpoint.path}


def test_tunes_checkpoint_meets_the_constraints_and_a_restore_goes_on_from_the_latest(lab):
    def run(**options):
        scheduler = DABOScheduler(max_t=6, budget=4, seed=0, constraints=["ms <= 20"])
        train = lab.function(6, report=lambda config, step: {"loss": 1 / step, "ms": 9 * step})
        return lab.run(
            train, scheduler, config={"x": tune.grid_search([0])}, num_samples=1, **options
        )

    def step_of(checkpoint):
        return int(Path(checkpoint.path, "step").read_text())

    analysis = run().analysis
    assert step_of(analysis.best_checkpoint) == step_of(ResultGrid(analysis)[0].checkpoint) == 2
    assert step_of(analysis.get_last_checkpoint()) == 4
    dabo.set_budget(lab.experiment, 6)
    outcome = run(resume=True)
    outcome.assert_nothing_wasted_or_lost()
    assert step_of(outcome.analysis.best_checkpoint) == 2


@pytest.mark.slow
def test_cleaning_does_not_change_the_mean_of_repeats(lab):
    def report(config, step):
        return {"loss": [[0.6, 0.1, 0.4, 0.7], [0.9, 0.8, 0.6, 0.3]][config["x"]][step - 1]}

    scheduler = DABOScheduler(
        max_t=4, budget=16, seed=0, repeat={"seed": [0, 1]}, delete_checkpoints=True
    )
    space = {"x": tune.grid_search([0, 1])}
    lab.run(lab.function(4, report=report), scheduler, config=space, num_samples=1)
    assert (scheduler.best.config, scheduler.best.value) == ({"x": 0}, 0.1)
    assert Path(scheduler.best.checkpoint.path, "step").read_text() == "2"


def test_with_no_checkpoint_only_the_end_counts(lab):
    scheduler = DABOScheduler(max_t=5, budget=15, seed=0, grace_period=5, pause=False)
    space = {"x": tune.grid_search([0.1, 0.3, 0.8])}
    run = lab.run(
        lab.function(5, every=0, report=overfitting), scheduler, config=space, num_samples=1
    )
    assert (scheduler.best.config, scheduler.best.step) == ({"x": 0.8}, 5)
    assert run.analysis.best_config == {"x": 0.8}


@pytest.mark.slow
@pytest.mark.parametrize("propose", [True, False])
def test_repeats_are_trials_of_their_own_and_survive_a_restore(lab, propose):
    def report(config, step):
        assert config["kind"] is int
        return {"loss": lab.loss_at(config["x"], step) + config["seed"] / 10}

    def run(**options):
        scheduler = DABOScheduler(
            max_t=3, budget=15, seed=0, repeat={"seed": [0, 1, 2]}, propose=propose
        )
        space = {"x": tune.uniform(0, 1), "kind": int}
        return lab.run(lab.function(3, report=report), scheduler, config=space, **options)

    run()
    dabo.set_budget(lab.experiment, 30)
    outcome, best = run(resume=True), dabo.best_step(lab.experiment)
    outcome.assert_nothing_wasted_or_lost()
    assert set(best.config) == {"x", "kind"} and best.checkpoint
    assert best.value == pytest.approx(lab.loss_at(best.config["x"], 3) + 0.1)
    own = [t.config["seed"] for t in outcome.analysis.trials if t.config["x"] == best.config["x"]]
    assert sorted(own) == [0, 1, 2]
    assert outcome.analysis.best_trial.trial_id == best.trial_id


def test_every_point_of_the_front_keeps_its_checkpoint(lab, capsys):
    def report(config, step):
        return {"loss": config["x"] + 1 / step, "recall": config["x"]}

    objectives = {"recall": "max", "time_total_s": "min"}
    scheduler = DABOScheduler(
        max_t=4, budget=20, seed=0, objectives=objectives, delete_checkpoints=True
    )
    run = lab.run(lab.function(4, report=report), scheduler)
    assert len(scheduler.front) > 2 and scheduler.front[0] == scheduler.best
    for point in scheduler.front:
        assert Path(point.checkpoint.path, "step").read_text() == str(point.step)
    assert run.analysis.best_trial.trial_id == scheduler.best.trial_id
    assert "Front " in capsys.readouterr().out


def test_a_list_of_metrics_points_to_objectives():
    with pytest.raises(DaboError, match="objectives="):
        DABOScheduler(["loss", "size"], ["min", "min"])
    with pytest.raises(DaboError, match="objectives="):
        DABOScheduler().set_search_properties(["loss", "size"], ["min", "min"])


def test_a_cold_run_points_to_its_neighbours_and_a_warm_one_needs_them_once(lab, capsys):
    def run(name, **options):
        scheduler = DABOScheduler(max_t=3, budget=12, seed=0, **options)
        return lab.run(lab.function(3, every=0), scheduler, name=name)

    run("first")
    assert "warm_start" not in capsys.readouterr().out
    run("second")
    assert f"warm_start={str(lab.folder)!r}" in capsys.readouterr().out
    record = run("experiment", warm_start=[lab.folder / "first"]).record
    assert [Path(each.name).name for each in record.earlier_runs] == ["first"]
    assert dabo.read_record(lab.experiment).earlier_runs == record.earlier_runs
    assert record.spent == sum(len(trial.reports) for trial in record.trials) == 12


@pytest.mark.slow
def test_a_silent_trial_times_out(lab):
    def hang(config, step):
        time.sleep(900 * (config["x"] == 0.3 and step == 2))

    scheduler = DABOScheduler(max_t=3, budget=9, grace_period=3, seed=0, trial_timeout_s=5)
    space = {"x": tune.grid_search([0.3, 0.5, 0.9])}
    run = lab.run(
        lab.function(3, every=0, before=hang),
        scheduler,
        config=space,
        num_samples=1,
        raise_on_failed_trial=False,
    )
    assert run.fates == {"failed": 1, "finished": 2} and scheduler.best.config == {"x": 0.5}
