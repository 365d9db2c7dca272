"""What users of other schedulers ran into. Numbers are ray-project/ray issues unless named.

Sparse and missing checkpoints (27170) are in test_one_path.py, restores (30838, 39900) in
test_restoring.py, odd reports (5501, 6659, 15876, neps 123) in test_reports.py, and the summary
(syne-tune 445) in test_scheduler.py. Those that the driver settles alone (30265, 44256, optuna
1447, 2441 and 2954) are in tests/method/test_driver.py.
"""

import shutil
import time
from pathlib import Path

import pytest
import ray
from ray import tune

from dabo import DABOScheduler
from dabo._scheduling import driver, endings
from dabo._scheduling.driver import Driver
from dabo.schedulers.tune import best_step


def interleaving(**arguments):
    return DABOScheduler(**{"max_t": 12, "budget": 48, "start_all": True, "seed": 0, **arguments})


def grid(*values):
    return {"config": {"x": tune.grid_search(list(values))}, "num_samples": 1}


@pytest.mark.parametrize("samples", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_14500_the_run_ends_whatever_the_sample_count(lab, samples):
    run = lab.run(lab.function(5), DABOScheduler(budget=1000, seed=0), num_samples=samples, slots=2)
    run.assert_nothing_wasted_or_lost()
    assert run.fates == {"finished": samples}


@pytest.mark.slow
def test_26529_a_concurrency_limit_counts_only_running_trials(lab):
    train = lab.function(seconds=lambda config: 0.05)
    scheduler = DABOScheduler(max_t=8, budget=48, seed=0)
    run = lab.run(train, scheduler, num_samples=20, max_concurrent_trials=2, slots=4)
    assert len(run.trained) > 2
    assert lab.most_at_once() <= 2
    assert run.record.spent == 48


@pytest.mark.slow
def test_9036_num_to_keep_one_works_and_a_lost_checkpoint_costs_only_its_trial(lab):
    lost = []

    class LoseFirstCheckpoint(tune.Callback):
        def on_trial_start(self, iteration, trials, trial, **info):
            if trial.checkpoint and not lost:
                lost.append(trial.trial_id)
                shutil.rmtree(trial.checkpoint.path)

    run = lab.run(
        lab.function(),
        interleaving(budget=30),
        **grid(0.3, 0.35, 0.4, 0.45),
        checkpoint_config=tune.CheckpointConfig(num_to_keep=1),
        callbacks=[LoseFirstCheckpoint()],
        raise_on_failed_trial=False,
    )
    assert lost
    assert [trial.id for trial in run.record.trials if trial.fate == "failed"] == lost
    assert run.record.spent == 30
    assert all(steps == list(range(1, len(steps) + 1)) for steps in run.trained.values())


def test_12122_a_crash_frees_its_slot_and_a_retry_keeps_its_history(lab):
    marker = lab.folder / "crashed"

    def crash(config, step):
        if config["x"] == 0.3 and step == 5 and not marker.exists():
            marker.touch()
            raise RuntimeError("once")
        if config["x"] == 0.5:
            raise RuntimeError("always")

    options = {"max_failures": 1, "raise_on_failed_trial": False}
    run = lab.run(lab.function(before=crash), **grid(0.5, 0.3), **options)
    failed, retried = run.record.trials
    assert marker.exists()
    assert (failed.fate, retried.fate) == ("failed", "finished")
    assert "error.txt" in failed.reason
    assert [each.step for each in retried.reports] == run.trained[retried.id] == list(range(1, 13))
    assert list(run.analysis.trial_dataframes[retried.id].training_iteration) == list(range(1, 13))


@pytest.mark.slow
def test_a_worker_that_dies_as_it_changes_hands_costs_no_trial(lab):
    class KillFreedWorker(tune.Callback):
        def on_trial_complete(self, iteration, trials, trial, **info):
            if trial is trials[0]:
                ray.kill(trial.temporary_state.ray_actor)

    options = {"callbacks": [KillFreedWorker()], **grid(0.3, 0.4)}
    run = lab.run(lab.function(), DABOScheduler(max_t=2, grace_period=2), **options)
    assert run.analysis.trials[1].num_failures
    assert run.fates == {"finished": 2}
    run.assert_nothing_wasted_or_lost()


@pytest.mark.slow
def test_endless_samples_that_all_fail_end_the_run(lab, monkeypatch):
    monkeypatch.setattr(endings, "_MOST_SILENT_ENDS", 2)
    monkeypatch.setattr(driver, "_ENDLESS_POOL", (8, 8))
    scheduler = DABOScheduler(max_t=5, budget=20, seed=0)
    run = lab.run(lambda config: 1 / 0, scheduler, num_samples=-1, raise_on_failed_trial=False)
    assert run.fates["failed"] == 2


def test_45021_the_best_steps_value_and_checkpoint_survive_overfitting(lab):
    train = lab.function(report=lambda config, step: {"loss": config["x"] + (step - 4) ** 2 / 50})
    scheduler = DABOScheduler(max_t=12, budget=36, delete_checkpoints=True, seed=0)
    lab.run(train, scheduler, **grid(0.1, 0.5, 0.9))
    for best in (scheduler.best, best_step(lab.experiment)):
        assert (best.config, best.step, best.value) == ({"x": 0.1}, 4, 0.1)
        with best.checkpoint.as_directory() as folder:
            assert Path(folder, "step").read_text() == "4"


@pytest.mark.slow
def test_optuna_2794_under_a_time_budget_seconds_count(lab, foresight):
    # Step times are reported, not slept, so that the load on the machine cannot blur them.
    def report(config, step):
        seconds = 20.0 if config["slow"] else 1.0
        return {"loss": lab.loss_at(config["x"], step), "time_this_iter_s": seconds}

    # Every slow configuration has fast ones that are as good, so none is worth finishing.
    space = {"x": tune.quniform(0, 1, 0.1), "idle": tune.uniform(0, 1)}
    space["slow"] = tune.choice([False, True])
    scheduler = DABOScheduler(max_t=12, budget=90, seed=0)
    options = {"config": space, "num_samples": 100, "time_budget_s": 100_000}
    run = lab.run(lab.function(report=report), scheduler, **options)
    on_slow = sum(trial.step for trial in run.record.trials if trial.config["slow"])
    assert on_slow < 90 / 3
    assert {t.config["slow"] for t in run.record.trials if t.fate == "finished"} == {False}


@pytest.mark.slow
def test_a_time_budget_ends_endless_samples_with_a_reason_for_each(lab, capsys):
    run = lab.run(lab.function(seconds=lambda config: 0.1), num_samples=-1, time_budget_s=5)
    assert run.record.settings.complete
    assert all(trial.fate for trial in run.record.trials)
    assert "the time budget ran out" in {trial.reason for trial in run.record.trials}
    assert "DABO finished" in capsys.readouterr().out


def test_syne_tune_614_checkpoints_do_not_fill_the_disk(lab, foresight):
    most = []

    class CountCheckpoints(tune.Callback):
        def on_trial_result(self, iteration, trials, trial, result, **info):
            most.append(len(list(Path(trial.path).glob("checkpoint_*"))))

    scheduler = DABOScheduler(max_t=12, seed=0, delete_checkpoints=True, start_all=True)
    run = lab.run(lab.function(), scheduler, num_samples=12, callbacks=[CountCheckpoints()])
    run.assert_nothing_wasted_or_lost()
    assert max(most) <= 3  # the best step's, the latest, and the one being reported
    kept = list(Path(lab.experiment).glob("*/checkpoint_*"))
    assert len(kept) <= run.fates["finished"] + 2 < len(run.trained)
    assert Path(run.analysis.best_checkpoint.path) in kept


def test_syne_tune_59_a_trial_chosen_while_it_is_saving_is_not_lost(lab, monkeypatch):
    class SlowToSave(lab.trainable_class()):
        def save_checkpoint(self, checkpoint_dir):
            time.sleep(0.3)
            return super().save_checkpoint(checkpoint_dir)

    chosen_while_saving = []
    report = Driver.report

    def pause_and_choose_again(self, trial, result):
        answer = report(self, trial, result)
        if answer == "pause" and not self._state.trials[trial].fate:
            self._search.claim(trial)
            self.running.append(trial)
            chosen_while_saving.append(trial)
        return answer

    monkeypatch.setattr(Driver, "report", pause_and_choose_again)
    run = lab.run(SlowToSave, interleaving(max_t=4, budget=8), **grid(0.9, 0.3))
    assert chosen_while_saving
    assert run.record.spent == 8
    run.assert_nothing_wasted_or_lost()
