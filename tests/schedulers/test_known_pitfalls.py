"""What users of other schedulers ran into. Numbers are ray-project/ray issues unless named.

Sparse and missing checkpoints (27170) are in test_pausing.py, restores (30838, 39900) in
test_restoring.py, and the summary (syne-tune 445) in test_scheduler.py.
"""

import math
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from ray import tune

from dabo import DABOScheduler
from dabo.schedulers.tune import best_step, dispatcher
from dabo.schedulers.tune.dispatcher import Dispatcher


def interleaving(**arguments):
    return DABOScheduler(**{"max_t": 12, "budget": 48, "start_all": True, "seed": 0, **arguments})


def grid(*values):
    return {"config": {"x": tune.grid_search(list(values))}, "num_samples": 1}


@pytest.mark.parametrize("samples", [1, 2])
def test_14500_the_run_ends_whatever_the_sample_count(lab, samples):
    run = lab.run(lab.function(5), DABOScheduler(budget=1000, seed=0), num_samples=samples, slots=2)
    run.assert_nothing_wasted_or_lost()
    assert run.fates == {"finished": samples}


def test_26529_a_concurrency_limit_counts_only_running_trials(lab):
    train = lab.function(seconds=lambda config: 0.05)
    scheduler = DABOScheduler(max_t=8, budget=48, seed=0)
    run = lab.run(train, scheduler, num_samples=20, max_concurrent_trials=2, slots=4)
    assert len(run.trained) > 2
    assert lab.most_at_once() <= 2
    assert run.record.spent == 48


def test_30265_44256_a_good_paused_trial_resumes_ahead_of_200_fresh_ones(lab):
    run = lab.run(lab.function(), DABOScheduler(max_t=12, budget=70, seed=0), num_samples=230)
    assert run.fates["never started"] > 150
    order = [row["trial"] for row in lab.steps()]
    turns = [trial for i, trial in enumerate(order) if i == 0 or order[i - 1] != trial]
    assert len(turns) > len(set(turns))
    run.assert_nothing_wasted_or_lost()


def test_5501_a_step_that_repeats_or_goes_back_counts_once(lab):
    epochs = [1, 2, 2, 1, 3, 4, 4, 5]

    def report(config, step):
        return {"loss": lab.loss_at(config["x"], step), "epoch": epochs[step - 1]}

    scheduler = DABOScheduler(time_attr="epoch", max_t=5, budget=15, seed=0)
    run = lab.run(lab.function(8, report=report), scheduler, num_samples=3)
    for trial in run.record.trials:
        assert [each.step for each in trial.reports] == [1, 2, 3, 4, 5]
    assert run.record.spent == 15
    assert run.warnings == []


def test_6659_nan_or_infinity_ends_only_that_trial(lab):
    def report(config, step):
        bad = {0.1: math.nan, 0.2: -math.inf, 0.9: math.inf}.get(config["x"])
        return {"loss": lab.loss_at(config["x"], step) if bad is None else bad}

    run = lab.run(lab.function(report=report), **grid(0.1, 0.2, 0.3, 0.5, 0.9))
    fates = {trial.config["x"]: (trial.fate, trial.step) for trial in run.record.trials}
    assert fates[0.1] == fates[0.2] == fates[0.9] == ("diverged", 1)
    assert fates[0.3] == ("finished", 12)
    forecasts = [decision.forecast for decision in run.record.decisions if decision.forecast]
    assert forecasts
    assert np.isfinite(forecasts).all()


def test_15876_reports_without_the_metric_are_skipped(lab, monkeypatch):
    monkeypatch.setenv("TUNE_DISABLE_STRICT_METRIC_CHECKING", "1")

    def report(config, step):
        return [{"loss": lab.loss_at(config["x"], step)}, {"other": 1}, {"loss": None}][step % 3]

    run = lab.run(lab.function(report=report), num_samples=8)
    assert {each.step for trial in run.record.trials for each in trial.reports} == {3, 6, 9, 12}
    assert all(steps == list(range(1, len(steps) + 1)) for steps in run.trained.values())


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


def test_endless_samples_that_all_fail_end_the_run(lab, monkeypatch):
    monkeypatch.setattr(dispatcher, "_MOST_FAILURES", 2)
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


@pytest.mark.parametrize("every", [1, 0], ids=["pausing", "stop-only"])
def test_optuna_1447_one_bad_report_is_not_fatal(lab, every):
    def report(config, step):
        spike = 5 * (config["x"] == 0.3 and step == 4)
        return {"loss": lab.loss_at(config["x"], step) + spike}

    run = lab.run(lab.function(report=report, every=every), **grid(0.7, 0.3, 0.6, 0.8, 0.9))
    assert run.record.best()[0].config == {"x": 0.3}


def test_optuna_1447_a_slow_start_is_not_fatal(lab):
    def report(config, step):
        slow = 1.25 * math.exp(-((step / 5) ** 2))
        return {"loss": slow if config["x"] == 0.1 else 0.4 + lab.loss_at(config["x"], step) / 2}

    scheduler = DABOScheduler(max_t=12, budget=40, seed=0)
    run = lab.run(lab.function(report=report), scheduler, **grid(0.3, 0.1, 0.5, 0.7, 0.9))
    assert run.record.best()[0].config == {"x": 0.1}


def test_optuna_2441_2954_an_early_end_fixes_no_horizon_and_every_stop_has_a_reason(lab):
    full = lab.function()
    short = lab.function(2)
    run = lab.run(
        lambda config: (short if config["x"] == 0.25 else full)(config),
        DABOScheduler(seed=0),
        **grid(0.25, 0.3, 0.6, 0.8, 0.9, 1.0),
    )
    assert (run.record.trials[0].fate, run.record.trials[0].step) == ("finished", 2)
    assert run.record.best()[1].step == 12
    killed = [trial for trial in run.record.trials if trial.fate == "killed"]
    assert killed
    assert all("chance" in trial.reason for trial in killed)
    assert all(trial.reason for trial in run.record.trials)


def test_optuna_2794_under_a_time_budget_seconds_count(lab):
    # Step times are reported, not slept, so that the load on the machine cannot blur them.
    def report(config, step):
        seconds = 20.0 if config["slow"] else 1.0
        return {"loss": lab.loss_at(config["x"], step), "time_this_iter_s": seconds}

    space = {"x": tune.uniform(0, 1), "slow": tune.choice([False, True])}
    scheduler = DABOScheduler(max_t=12, budget=90, seed=0)
    options = {"config": space, "num_samples": 100, "time_budget_s": 100_000}
    run = lab.run(lab.function(report=report), scheduler, **options)
    on_slow = sum(trial.step for trial in run.record.trials if trial.config["slow"])
    assert on_slow < 90 / 2
    assert {t.config["slow"] for t in run.record.trials if t.fate == "finished"} == {False}


def test_a_time_budget_ends_endless_samples_with_a_reason_for_each(lab, capsys):
    run = lab.run(lab.function(seconds=lambda config: 0.1), num_samples=-1, time_budget_s=5)
    assert run.record.settings["complete"]
    assert all(trial.fate for trial in run.record.trials)
    assert "the time budget ran out" in {trial.reason for trial in run.record.trials}
    assert "DABO finished" in capsys.readouterr().out


def test_syne_tune_614_checkpoints_do_not_fill_the_disk(lab):
    most = []

    class CountCheckpoints(tune.Callback):
        def on_trial_result(self, iteration, trials, trial, result, **info):
            most.append(len(list(Path(trial.path).glob("checkpoint_*"))))

    scheduler = DABOScheduler(max_t=12, seed=0, delete_checkpoints=True)
    run = lab.run(lab.function(), scheduler, num_samples=24, callbacks=[CountCheckpoints()])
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
    release = Dispatcher.release

    def release_and_choose_again(self, index):
        release(self, index)
        if not self._ledger.record.trials[index].fate:
            self._ledger.claim(index)
            self._busy[index] = self._pool.trials[index]
            self._leaving.discard(index)
            chosen_while_saving.append(index)

    monkeypatch.setattr(Dispatcher, "release", release_and_choose_again)
    run = lab.run(SlowToSave, interleaving(max_t=4, budget=8), **grid(0.9, 0.3))
    assert chosen_while_saving
    assert run.record.spent == 8
    run.assert_nothing_wasted_or_lost()


def test_neps_123_a_step_counter_may_start_at_zero(lab):
    train = lab.function(report=lambda c, n: {"loss": lab.loss_at(c["x"], n), "epoch": n - 1})
    scheduler = DABOScheduler(time_attr="epoch", max_t=7, budget=30, seed=0)
    run = lab.run(train, scheduler)
    run.assert_nothing_wasted_or_lost()
    assert sum(map(len, run.trained.values())) == 30
    assert max(map(len, run.trained.values())) == 8
    assert scheduler.best.step == 7
    assert run.warnings == []
