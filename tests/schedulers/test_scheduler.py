"""The main job, and each argument, on real Ray."""

import csv
import pickle
from pathlib import Path

import pytest
from ray import tune
from ray.tune.search import BasicVariantGenerator

import dabo.outlook
from dabo import DaboError, DABOScheduler
from dabo.record import read_record
from dabo.schedulers.tune import ray_internals


def test_pauses_resumes_and_kills_with_no_step_repeated_and_no_report_lost(lab, capsys):
    options = {"num_samples": 32, "slots": 2, "search_alg": lab.best_first()}
    run = lab.run(lab.function(), DABOScheduler(seed=0), **options)

    story = [(decision.trial, decision.action) for decision in run.record.decisions]
    resumed = {t for i, (t, action) in enumerate(story) if (t, "pause") in story[:i]
               and action == "resume"}  # fmt: skip
    assert resumed
    assert {trial for trial, action in story if action == "kill"} - resumed
    run.assert_nothing_wasted_or_lost()
    for trial in run.analysis.trials:
        if steps := run.trained.get(trial.trial_id):
            with Path(trial.path, "progress.csv").open() as file:
                assert [int(row["training_iteration"]) for row in csv.DictReader(file)] == steps
    winner, report = run.record.best()
    assert report.step == 12
    assert winner.id == run.analysis.best_trial.trial_id
    assert run.record.spent < 32 * 12 / 2
    assert run.warnings == []
    assert read_record(lab.experiment).decisions == run.record.decisions

    summary = capsys.readouterr().out
    fates = run.fates
    assert f"{winner.name}: best loss {report.value:.6g} at training_iteration 12" in summary
    assert (
        f"{fates['finished']} finished, {fates['killed']} killed, "
        f"{fates['never started']} never started"
    ) in summary
    assert f"{run.record.spent} of 384" in summary
    assert f"{1 - run.record.spent / 384:.0%} saved" in summary


def test_class_under_tuner_takes_max_t_from_stop_and_spends_the_budget(lab):
    scheduler = DABOScheduler(budget=40, seed=0)
    results = tune.Tuner(
        tune.with_resources(lab.trainable_class(), {"cpu": 2}),
        param_space={"x": tune.uniform(0, 1), "optimiser": {"kind": tune.choice([int, float])}},
        tune_config=tune.TuneConfig(
            metric="loss", mode="min", scheduler=scheduler, num_samples=20, reuse_actors=True
        ),
        run_config=tune.RunConfig(
            storage_path=str(lab.folder), stop={"training_iteration": 10}, verbose=0
        ),
    ).fit()

    trained = lab.trained().values()
    assert sum(map(len, trained)) == scheduler.record.spent == 40
    assert all(steps == list(range(1, len(steps) + 1)) for steps in trained)
    assert any(len(trial.starts) > 1 for trial in scheduler.record.trials)
    assert results.num_errors == 0
    assert results.get_best_result().metrics["training_iteration"] == 10
    assert pickle.loads(pickle.dumps(scheduler)).metric == "loss"


def test_works_without_actor_reuse(lab):
    scheduler = DABOScheduler(max_t=3, budget=5, seed=0)
    run = lab.run(lab.function(), scheduler, num_samples=2, reuse_actors=False)
    run.assert_nothing_wasted_or_lost()
    assert run.record.spent == 5


def test_metric_and_mode_on_the_scheduler_in_any_unit(lab):
    train = lab.function(
        report=lambda c, step: {"score": {"mean": -1e6 * lab.loss_at(c["x"], step)}}
    )
    scheduler = DABOScheduler("score/mean", "max", max_t=8, policy="paper", seed=0)
    run = lab.run(train, scheduler, metric=None, mode=None)
    assert max(map(len, run.trained.values())) == 8
    assert scheduler.best.step == 8
    assert abs(scheduler.best.config["x"] - 0.3) < 0.2


def test_time_attr_with_a_stride(lab):
    train = lab.function(report=lambda c, n: {"loss": lab.loss_at(c["x"], n), "tokens": 500 * n})
    scheduler = DABOScheduler(
        time_attr="tokens", max_t=4000, budget=15_000, policy="mfpi-random", seed=0
    )
    run = lab.run(train, scheduler)
    run.assert_nothing_wasted_or_lost()
    assert max(map(len, run.trained.values())) == 8
    assert 30 <= sum(map(len, run.trained.values())) <= 31


def test_fractional_time_attr(lab):
    train = lab.function(report=lambda c, n: {"loss": lab.loss_at(c["x"], n), "epoch": n / 4})
    scheduler = DABOScheduler(time_attr="epoch", max_t=2, budget=6, seed=0)
    run = lab.run(train, scheduler)
    run.assert_nothing_wasted_or_lost()
    assert sum(map(len, run.trained.values())) == 24
    assert scheduler.best.step == 2


def test_grace_period(lab):
    run = lab.run(lab.function(), DABOScheduler(max_t=12, grace_period=4, seed=0))
    assert min(map(len, run.trained.values())) >= 4
    assert run.fates["killed"]


def test_pause_false_only_continues_or_stops(lab):
    run = lab.run(lab.function(), DABOScheduler(max_t=12, pause=False, seed=0), num_samples=16)
    run.assert_nothing_wasted_or_lost()
    assert max(len(trial.starts) for trial in run.record.trials) == 1
    assert run.fates["killed"]
    assert run.warnings == []


def test_start_all(lab):
    run = lab.run(lab.function(), DABOScheduler(max_t=6, start_all=True, seed=0), num_samples=20)
    assert len(run.trained) == 20


def test_grid_cells_always_start(lab):
    grid = {"x": tune.grid_search([i / 15 for i in range(16)])}
    run = lab.run(lab.function(), DABOScheduler(max_t=6, seed=0), config=grid, num_samples=1)
    assert len(run.trained) == 16


def test_points_to_evaluate_always_start(lab):
    points = [{"x": x} for x in (0.97, 0.98, 0.99)]
    search = BasicVariantGenerator(points_to_evaluate=points)
    run = lab.run(lab.function(), DABOScheduler(max_t=6, seed=0), search_alg=search, num_samples=60)
    assert [trial.config for trial in run.record.trials if trial.required] == points
    assert all(trial.reports for trial in run.record.trials[:3])
    assert run.fates["never started"]


def test_endless_samples_end_with_the_budget(lab):
    run = lab.run(lab.function(), DABOScheduler(max_t=6, budget=20, seed=0), num_samples=-1)
    assert run.record.spent == 20
    run.assert_nothing_wasted_or_lost()


def test_an_endless_pool_grows_with_the_trials_that_have_started(lab):
    run = lab.run(lab.function(1), DABOScheduler(max_t=1, budget=40, seed=0), num_samples=-1)
    assert len(run.trained) == 40
    assert 400 < run.fates["never started"] <= 480


def test_log_scale_keeps_every_forecast_positive(lab):
    train = lab.function(report=lambda c, step: {"loss": lab.loss_at(c["x"], step) ** 4})
    run = lab.run(train, DABOScheduler(max_t=8, budget=30, log_scale=True, seed=0))
    run.assert_nothing_wasted_or_lost()
    assert min(d.forecast[0] for d in run.record.decisions if d.forecast) > 0
    assert not run.warnings


def test_time_budget_is_only_a_ceiling_for_a_finite_pool(lab):
    run = lab.run(lab.function(), num_samples=24, time_budget_s=3600)
    assert run.record.spent < 24 * 12 / 2


def test_a_forecaster_fault_gives_one_warning_and_the_run_goes_on(lab, monkeypatch):
    def broken(*args, **kwargs):
        raise RuntimeError("out of order")

    monkeypatch.setattr(dabo.outlook.NetworkOutlook, "__init__", broken)
    run = lab.run(lab.function(), DABOScheduler(max_t=6, budget=24, seed=0))
    assert len(run.warnings) == 1
    assert "out of order" in run.warnings[0]
    assert run.record.spent == 24
    run.assert_nothing_wasted_or_lost()


def test_falls_back_to_stop_only_where_ray_has_changed(lab, monkeypatch, capsys):
    monkeypatch.setattr(ray_internals, "_CONTROLLER_NAMES", ("_renamed_in_a_later_ray",))
    run = lab.run(lab.function(), num_samples=10)
    assert len(run.warnings) == 1
    assert "_renamed_in_a_later_ray" in run.warnings[0]
    assert not run.actions["pause"]
    assert run.fates["killed"]
    assert run.record.best()[1].step == 12
    run.assert_nothing_wasted_or_lost()
    assert capsys.readouterr().out.count("DABO finished") == 1


def test_the_fallback_keeps_to_the_budget(lab, monkeypatch):
    monkeypatch.setattr(ray_internals, "_CONTROLLER_NAMES", ("_renamed_in_a_later_ray",))
    run = lab.run(
        lab.function(), DABOScheduler(max_t=12, budget=15, seed=0), num_samples=10, slots=2
    )
    assert 15 <= run.record.spent <= 16
    assert {trial.status for trial in run.analysis.trials} == {"TERMINATED"}


def test_no_metric_anywhere_says_where_to_put_it(lab):
    with pytest.raises(DaboError, match=r"tune\.run.*TuneConfig"):
        lab.run(lab.function(), metric=None, mode=None)


def test_a_metric_that_differs_from_tunes_is_refused(lab):
    with pytest.raises(DaboError, match="one place"):
        lab.run(lab.function(), DABOScheduler("accuracy", "min"))


@pytest.mark.parametrize(
    ("arguments", "report", "message"),
    [
        ({"metric": "los"}, {"loss": 1}, "did not include the specified metric"),
        ({"metric": "loss", "time_attr": "epoch"}, {"loss": 1}, "time_attr to one of loss"),
        ({"metric": "loss"}, {"loss": [1, 2]}, "must be reported as one number"),
    ],
)
def test_a_report_that_cannot_be_read_says_what_to_change(lab, arguments, report, message):
    train = lab.function(report=lambda config, step: report)
    with pytest.raises(tune.TuneError, match=message):
        lab.run(train, DABOScheduler(mode="min", **arguments), metric=None, num_samples=1)


@pytest.mark.parametrize(
    "arguments",
    [
        {"mode": "minimise"},
        {"metric": ["a", "b"]},
        {"max_t": 0},
        {"max_t": "10"},
        {"budget": -5},
        {"budget": float("nan")},
        {"time_attr": None},
        {"grace_period": 20, "max_t": 10},
        {"pause": "no"},
        {"log_scale": "yes"},
        {"policy": "best"},
        {"seed": "one"},
        {"warm_start": 3},
    ],
)
def test_a_wrong_argument_is_named_at_once(arguments):
    with pytest.raises(DaboError, match=next(iter(arguments))):
        DABOScheduler(**arguments)


def test_missing_weights_are_refused_at_once(tmp_path):
    with pytest.raises(DaboError, match=r"mine\.safetensors"):
        DABOScheduler(model=tmp_path / "mine.safetensors")
