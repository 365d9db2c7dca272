"""The main job, and each argument, on real Ray."""

import csv
import pickle
from inspect import signature
from pathlib import Path

import pytest
from ray import tune
from ray.tune.schedulers import ASHAScheduler

from dabo import DaboError, DABOScheduler, read_record, set_budget
from dabo._ray import names


def test_pauses_resumes_and_kills_with_no_step_repeated_and_no_report_lost(lab, foresight, capsys):
    options = {"num_samples": 32, "slots": 2, "search_alg": lab.best_first(), "verbose": 1}
    # For a finite number of samples, a time budget is only a ceiling.
    scheduler = DABOScheduler(seed=0, propose=False)
    run = lab.run(lab.function(), scheduler, time_budget_s=3600, **options)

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
    points = [trial for trial in run.record.trials if trial.required]
    assert [trial.config["x"] for trial in points if trial.reports] == [0.27, 0.9, 0.8, 0.7]
    assert len(run.record.trials) == 32 > len(run.trained)
    folders = {path.name for path in Path(lab.experiment).iterdir() if path.is_dir()}
    assert folders - {"dabo"} == {trial.folder for trial in run.record.trials if trial.reports}

    summary = capsys.readouterr().out
    assert "DABO status: unfinished" in summary
    assert "of the time budget left" in summary
    fates = run.fates
    assert f"{winner.name}: best loss {report.value:.6g} at training_iteration 12" in summary
    assert (
        f"{fates['finished']} finished, {fates['killed']} killed, "
        f"{fates['never started']} never started"
    ) in summary
    assert f"Compute  {run.record.spent} steps" in summary
    assert "(an estimate), and training each to its end 384" in summary
    assert f"Saved in {lab.experiment}/{winner.folder}/{winner.checkpoints[12]}\n" in summary


def test_class_under_tuner_takes_max_t_from_stop_and_spends_the_budget(lab, foresight):
    scheduler = DABOScheduler(budget=40, seed=0, start_all=True)
    results = tune.Tuner(
        tune.with_resources(lab.trainable_class(), {"cpu": 2}),
        param_space={"x": tune.uniform(0, 1), "optimiser": {"kind": tune.choice([int, float])}},
        tune_config=tune.TuneConfig(
            metric="loss", mode="min", scheduler=scheduler, num_samples=5, reuse_actors=True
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


@pytest.mark.slow
def test_works_without_actor_reuse(lab):
    scheduler = DABOScheduler(max_t=3, budget=5, seed=0)
    run = lab.run(lab.function(), scheduler, num_samples=2, reuse_actors=False)
    run.assert_nothing_wasted_or_lost()
    assert run.record.spent == 5


def test_metric_mode_and_progress_in_any_unit_with_endless_samples(lab):
    def report(config, step):
        return {"score": {"mean": -1e6 * lab.loss_at(config["x"], step)}, "tokens": 500 * step}

    lengths = {"time_attr": "tokens", "max_t": 4000, "budget": 15_000}
    scheduler = DABOScheduler("score/mean", "max", policy="paper", seed=0, **lengths)
    run = lab.run(lab.function(report=report), scheduler, metric=None, mode=None, num_samples=-1)
    run.assert_nothing_wasted_or_lost()
    assert max(map(len, run.trained.values())) == 8
    assert 30 <= len(lab.steps()) <= 31
    assert scheduler.best.step == 4000
    assert scheduler.best.config == run.analysis.get_best_config("score/mean", "max")


def test_grid_cells_always_start_and_a_max_t_that_ends_each_at_once_is_pointed_out(lab):
    grid = {"x": tune.grid_search([i / 15 for i in range(16)])}
    run = lab.run(lab.function(), DABOScheduler(max_t=1, seed=0), config=grid, num_samples=1)
    assert len(run.trained) == 16
    assert len(run.warnings) == 1
    assert "training_iteration=1, so max_t=1 ends it at once" in run.warnings[0]


def test_falls_back_to_stop_only_where_ray_has_changed(lab, foresight, monkeypatch, capsys):
    monkeypatch.setattr(names, "CONTROLLER", ("_renamed_in_a_later_ray",))
    run = lab.run(lab.function(), num_samples=10)
    assert len(run.warnings) == 1
    assert "_renamed_in_a_later_ray" in run.warnings[0]
    assert not run.actions["pause"]
    assert run.fates["killed"]
    assert run.record.best()[1].step == 12
    run.assert_nothing_wasted_or_lost()
    assert capsys.readouterr().out.count("DABO finished") == 1


@pytest.mark.slow
def test_the_fallback_keeps_to_the_budget(lab, monkeypatch):
    monkeypatch.setattr(names, "CONTROLLER", ("_renamed_in_a_later_ray",))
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
        {"max_t": 10**400},
        {"budget": 1e300},
        {"budget": "40 parsecs"},
        {"propose": "yes"},
        {"bounds": (1, 0)},
        {"thoroughness": 0},
        {"policy": "best"},
        {"seed": "one"},
        {"warm_start": 3},
    ],
)
def test_a_wrong_argument_is_named_at_once(arguments):
    with pytest.raises(DaboError, match=next(iter(arguments))):
        DABOScheduler(**arguments)


def test_an_asha_call_needs_only_its_class_renamed():
    arguments = signature(ASHAScheduler).parameters.values()
    with pytest.warns(UserWarning, match="reduction_factor, brackets, stop_last_trials") as caught:
        DABOScheduler(**{argument.name: argument.default for argument in arguments})
    assert len(caught) == 1


def test_numpys_seed_repeats_a_run_and_a_duration_is_spent_in_gpu_time(lab, capsys):
    def search():
        options = {"resources_per_trial": {"cpu": 2, "gpu": 0.5}, "verbose": 1}
        train = lab.function(every=0, seconds=lambda config: 0.2)
        return lab.run(train, DABOScheduler(max_t=2, budget="0.35s"), **options).record

    first, second = search(), search()
    assert first.settings.seed == second.settings.seed
    assert first.trials[0].config == second.trials[0].config
    assert first.settings.complete and first.compute >= 0.35 and first.spent <= 4
    assert all(trial.gpus == 0.5 for trial in first.trials if trial.reports)
    assert "GPU-seconds, of a budget of" in capsys.readouterr().out


def test_missing_weights_are_refused_at_once(tmp_path):
    with pytest.raises(DaboError, match=r"mine\.safetensors"):
        DABOScheduler(model=tmp_path / "mine.safetensors")


def test_a_budget_raised_during_the_run_is_spent(lab):
    class Raise(tune.Callback):
        results = 0

        def on_trial_result(self, **_):
            self.results += 1
            if self.results == 4:
                set_budget(lab.experiment, 14)

    run = lab.run(lab.function(), DABOScheduler(max_t=3, budget=8, seed=0), callbacks=[Raise()])
    assert run.record.spent == read_record(lab.experiment).spent == 14
    assert read_record(lab.experiment).settings.complete
