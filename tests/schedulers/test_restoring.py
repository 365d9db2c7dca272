"""Interrupted, killed, damaged and finished runs, restored on real Ray."""

import json
import os
import signal
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from pyarrow import fs
from ray import cloudpickle, tune

from dabo import DaboError, DABOScheduler
from dabo.record import read_record
from dabo.schedulers.tune import best_step, set_budget

cloudpickle.register_pickle_by_value(sys.modules[__name__])

DRIVER = """
import pickle, sys
from dabo.local_ray import start_ray
with start_ray(2), open(sys.argv[1], "rb") as job:
    pickle.load(job)()
"""
SPACE = {
    "x": tune.uniform(0, 1),
    "kind": tune.choice([int, float]),
    "drawn": tune.sample_from(lambda: np.random.rand()),
}
DERIVED = SPACE | {"drawn": tune.sample_from(lambda config: 2 * config["x"])}


class SignalDriver(tune.Callback):
    """Signals the process that it runs in, once, after so many reports."""

    def __init__(self, number, after, marker):
        self.number, self.left, self.marker = number, after, marker

    def on_trial_result(self, *args, **info):
        self.left -= 1
        if not self.left and not self.marker.exists():
            self.marker.touch()
            os.kill(os.getpid(), self.number)


def tuner(lab, train, scheduler, *, storage=None, searcher=False, samples=16, **run_options):
    return tune.Tuner(
        train,
        param_space=run_options.pop("space", SPACE),
        tune_config=tune.TuneConfig(
            metric="loss",
            mode="min",
            scheduler=scheduler,
            search_alg=scheduler.searcher() if searcher else None,
            num_samples=samples,
            reuse_actors=True,
            max_concurrent_trials=run_options.pop("limit", 1),
        ),
        run_config=tune.RunConfig(
            name="experiment", storage_path=storage or str(lab.folder), verbose=0, **run_options
        ),
    )


def kill_driver_after(reports, lab, run_python, train, scheduler, **options):
    callbacks = [SignalDriver(signal.SIGKILL, reports, lab.folder / "killed")]
    job = lab.folder / "job.pickle"
    job.write_bytes(
        cloudpickle.dumps(
            lambda: tuner(lab, train, scheduler, callbacks=callbacks, **options).fit()
        )
    )
    done = run_python("-c", DRIVER, job, check=False, cpus=2)
    assert done.returncode == -signal.SIGKILL, done.stderr[-4000:]


def assert_went_on(before, after, results):
    assert after.decisions[: len(before.decisions)] == before.decisions
    assert after.settings.complete
    by_id = {result.metrics["trial_id"]: result for result in results}
    for old, new in zip(before.trials, after.trials, strict=False):
        assert new.reports[: len(old.reports)] == old.reports
        if old.final:
            assert (new.fate, new.step) == (old.fate, old.step)
        if new.reports:
            result = by_id[new.id]
            assert result.config == new.config
            assert result.metrics["loss"] == new.reports[-1].value
            assert list(result.metrics_dataframe.training_iteration) == list(range(1, new.step + 1))


@pytest.mark.slow
@pytest.mark.parametrize("propose", [True, False])
def test_kill_9_loses_no_curve_and_overspends_at_most_a_step_per_trial(
    lab, run_python, monkeypatch, propose
):
    monkeypatch.setenv("TUNE_GLOBAL_CHECKPOINT_S", "3600")  # Tune's snapshot is as old as can be
    train = lab.function(8)
    scheduler = DABOScheduler(max_t=8, budget=50, seed=0, propose=propose)
    space = DERIVED if propose else SPACE
    kill_driver_after(32, lab, run_python, train, scheduler, limit=2, space=space)
    before = read_record(lab.experiment)
    assert before.spent == 32

    results = tune.Tuner.restore(lab.experiment, train, param_space=space).fit()

    after = read_record(lab.experiment)
    assert_went_on(before, after, results)
    assert after.settings.proposes == propose
    assert len(results) == len(lab.trained())
    assert after.spent == 50
    assert 50 <= len(lab.steps()) <= 52
    assert lab.most_at_once() <= 2


@pytest.mark.slow
def test_kill_9_with_the_searcher_and_storage_on_s3(lab, run_python):
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        s3 = fs.S3FileSystem(
            endpoint_override=f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            region="us-east-1",
            access_key="dummy",
            secret_key="dummy",
            allow_bucket_creation=True,
        )
        s3.create_dir("bucket")
        train = lab.function(5)
        scheduler = DABOScheduler(max_t=5, budget=20, seed=0, delete_checkpoints=True)
        storage = {"storage": "bucket/runs", "storage_filesystem": s3}
        kill_driver_after(8, lab, run_python, train, scheduler, searcher=True, **storage)
        path = "bucket/runs/experiment"
        before = read_record(path, s3)
        assert before.spent == 8

        tune.Tuner.restore(path, train, param_space=SPACE, storage_filesystem=s3).fit()

        after = read_record(path, s3)
        assert after.decisions[: len(before.decisions)] == before.decisions
        assert after.spent == len(lab.steps()) == 20
        with best_step(path, s3).checkpoint.as_directory() as folder:
            assert Path(folder, "step").read_text() == "5"
    finally:
        server.stop()


def interrupted(lab, train, after=18, **options):
    callbacks = [SignalDriver(signal.SIGINT, after, lab.folder / "interrupted")]
    scheduler = DABOScheduler(max_t=8, budget=36, seed=0)
    return lab.run(train, scheduler, callbacks=callbacks, **options)


@pytest.mark.slow
def test_ctrl_c_then_resume(lab, capsys):
    train = lab.trainable_class()
    every_step = {"checkpoint_config": tune.CheckpointConfig(checkpoint_frequency=1)}
    first = interrupted(lab, train, **every_step)
    assert first.record.spent == 18
    assert "DABO interrupted" in capsys.readouterr().out

    run = lab.run(train, DABOScheduler(max_t=8, budget=36, seed=0), resume=True, **every_step)

    assert run.record.spent == 36
    assert 36 <= len(lab.steps()) <= 37
    assert run.record.decisions[: len(first.record.decisions)] == first.record.decisions
    assert run.warnings == []


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda path: os.truncate(path, path.stat().st_size // 2), id="cut short"),
        pytest.param(lambda path: path.write_text("\0?\n"), id="garbled", marks=pytest.mark.slow),
        pytest.param(lambda path: path.unlink(), id="deleted", marks=pytest.mark.slow),
    ],
)
def test_a_damaged_record_is_rebuilt_from_the_logs(lab, damage):
    train = lab.function(8)
    first = interrupted(lab, train)
    damage(next(Path(lab.experiment, "dabo").iterdir()))

    run = lab.run(train, DABOScheduler(max_t=8, budget=36, seed=0), resume=True)

    assert len(run.warnings) == 1
    assert "rebuilt from the trials' logs" in run.warnings[0]
    rebuilt = {trial.id: trial for trial in read_record(lab.experiment).trials}
    for old in first.record.trials:
        values = [report.value for report in rebuilt[old.id].reports]
        assert values[: old.step] == [report.value for report in old.reports]
    assert run.record.spent == 36
    assert len(lab.steps()) <= 37


def test_a_complete_run_exits_at_once_and_can_be_given_more_budget(lab):
    train = lab.function(8)
    tuner(lab, train, DABOScheduler(max_t=8, budget=20, seed=0, propose=False)).fit()
    before = read_record(lab.experiment)

    with warnings.catch_warnings():
        warnings.filterwarnings("error", "DABO")
        tune.Tuner.restore(lab.experiment, train, param_space=SPACE).fit()
    assert len(lab.steps()) == 20

    with pytest.raises(DaboError, match="20 is spent"):
        set_budget(lab.experiment, 15)
    set_budget(lab.experiment, 45)
    results = tune.Tuner.restore(lab.experiment, train, param_space=SPACE).fit()

    after = read_record(lab.experiment)
    assert_went_on(before, after, results)
    assert after.spent == len(lab.steps()) == 45


@pytest.mark.parametrize(
    "how", ["restart_errored", pytest.param("resume_errored", marks=pytest.mark.slow)]
)
def test_errored_trials_run_again_when_asked(lab, how):
    broken, space = lab.folder / "disk full", {"x": tune.uniform(0, 1)}
    broken.touch()

    def crash(config, step):
        assert step < 3 or not broken.exists()

    train = lab.function(4, before=crash)
    results = tuner(lab, train, DABOScheduler(max_t=4, seed=0), samples=1, space=space).fit()
    assert results.num_errors == 1
    broken.unlink()

    [result] = tune.Tuner.restore(lab.experiment, train, **{how: True}).fit()

    assert (result.error, result.metrics["training_iteration"]) == (None, 4)
    assert read_record(lab.experiment).spent == len(lab.steps()) == (6 if "restart" in how else 4)


@pytest.mark.parametrize(
    "max_t",
    ["plan/last", pytest.param(lambda config: config["plan"]["last"], marks=pytest.mark.slow)],
    ids=["key", "function"],
)
def test_bounds_and_each_trials_own_length_survive_a_restore(lab, max_t):
    last = tune.sample_from(lambda config: config["epochs"] - 1)
    space = {"x": tune.uniform(0, 1), "epochs": tune.randint(3, 7), "plan": {"last": last}}
    train = lab.function(report=lambda c, n: {"loss": lab.loss_at(c["x"], n), "epoch": n - 1})
    scheduler = DABOScheduler(time_attr="epoch", max_t=max_t, bounds=(0.1, 3), budget=8, seed=0)
    tuner(lab, train, scheduler, space=space, samples=6).fit()
    set_budget(lab.experiment, 100)

    tune.Tuner.restore(lab.experiment, train, param_space=space).fit()

    record = read_record(lab.experiment)
    assert len(record.trials) == 6
    for trial in record.trials:
        assert trial.fate == "finished"
        assert lab.trained()[trial.id] == list(range(1, trial.config["epochs"] + 1))
    later = [d.forecast for d in record.decisions if d.forecast and d.spent > 8]
    assert 0.1 - 1e-9 <= np.min(later) <= np.max(later) <= 3 + 1e-9


@pytest.mark.slow
def test_resume_with_a_larger_budget_and_reuse_of_the_folder(lab):
    train = lab.function(4)
    lab.run(train, DABOScheduler(max_t=4, budget=8, seed=0), num_samples=-1)
    run = lab.run(train, DABOScheduler(max_t=4, budget=14, seed=0), num_samples=-1, resume=True)
    assert run.record.spent == 14
    run.assert_nothing_wasted_or_lost()

    with pytest.raises(DaboError, match="ran with mode='min'"):
        lab.run(train, DABOScheduler(max_t=4), mode="max", resume=True)

    lab.run(train, DABOScheduler(max_t=4, budget=3, seed=0))
    assert read_record(lab.experiment).spent == 3


def test_a_record_from_a_later_version_is_refused(tmp_path):
    (tmp_path / "dabo").mkdir()
    line = json.dumps({"event": "settings", "time": 0, "version": 99})
    (tmp_path / "dabo" / "001-000000.jsonl").write_text(line + "\n")
    with pytest.raises(DaboError, match="upgrade"):
        read_record(tmp_path)
