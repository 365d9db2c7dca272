"""Each framework's logs: by its own library where that is installed, or else as its source does."""

import json
import math
import sqlite3
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import numpy as np
import optuna
import pytest
import tensorboardX
import torch
from tensorboard.summary import Writer
from tensorboardX import SummaryWriter
from tensorboardX.summary import hparams
from torch.utils import tensorboard as torch_tensorboard

from dabo.errors import DaboError
from dabo.logs import read_runs

WRITERS = pytest.mark.parametrize("library", [torch_tensorboard, tensorboardX], ids=["torch", "X"])


def curves(runs):
    return {run.name: run.values.tolist() for run in runs.runs}


def write_trial(folder, config, losses):
    folder.mkdir(parents=True)
    (folder / "params.json").write_text(json.dumps(config))
    shared = {"config": config, "trial_id": folder.name, "pid": 7, "time_this_iter_s": 2.0}
    rows = [
        {"eval": {"loss": loss}, "training_iteration": i, "timestamp": 1000 + i} | shared
        for i, loss in enumerate(losses, start=1)
    ]
    (folder / "result.json").write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_a_tune_folder(tmp_path):
    write_trial(tmp_path / "exp/t2", {"net": {"depth": 2}}, [3, 2])
    write_trial(tmp_path / "exp/t10", {"net": {"depth": 3}}, [4])
    write_trial(tmp_path / "exp/t11", {"net": {"depth": 4}}, [])
    write_trial(tmp_path / "exp/t12", {"net": {"depth": 5}}, [])
    (tmp_path / "exp/t12/error.txt").touch()
    runs = read_runs(tmp_path / "exp")
    assert list(curves(runs).items()) == [("t2", [3, 2]), ("t10", [4]), ("t12", [])]
    assert (runs.metric, runs.mode, runs.step) == ("eval/loss", "min", "training_iteration")
    assert (runs.runs[0].config, runs.runs[0].seconds.tolist()) == ({"net": {"depth": 2}}, [2, 2])
    assert runs.runs[2].status == "failed"
    assert runs.notes == ["Runs that never reported 'eval/loss' were left out: 1."]
    assert curves(read_runs(tmp_path / "exp/t2")) == {"t2": [3, 2]}

    write_trial(tmp_path / "other/t1", {}, [9, 8])
    with pytest.raises(DaboError, match="--study from 'exp', 'other'"):
        read_runs(tmp_path)
    assert curves(read_runs(tmp_path, study="other")) == {"t1": [9, 8]}


def test_rllib_through_rays_own_loggers(tmp_path):
    from ray.tune.logger import CSVLoggerCallback, JsonLoggerCallback, TBXLoggerCallback

    class Trial(SimpleNamespace):
        __hash__ = object.__hash__

    for name, returns in {"a": [math.nan, 20, 30], "b": [5, 6, 7]}.items():
        (tmp_path / name).mkdir()
        trial = Trial(local_path=str(tmp_path / name), config={"env": name}, storage=None)
        trial.init_local_path, trial.evaluated_params = lambda: None, {}
        for logger in (JsonLoggerCallback(), CSVLoggerCallback(), TBXLoggerCallback()):
            logger._restore_from_remote = lambda *_: None
            for i, mean in enumerate(returns, start=1):
                runners = {"episode_return_mean": mean, "episode_return_max": 2 * mean}
                runners["hist_stats"] = {"episode_reward": np.arange(1.0 + i)}
                result = {"env_runners": runners, "training_iteration": i, "config": trial.config}
                logger.log_trial_result(i, trial, result | {"name": f"iteration {i}"})
            logger.log_trial_end(trial)
    with (tmp_path / "b/result.json").open("a") as file:
        file.write('{"env_runners": {"episode_re')

    runs = read_runs(tmp_path, metric="episode_return_mean")
    assert (runs.metric, runs.mode) == ("env_runners/episode_return_mean", "max")
    assert curves(runs) == {"a": [20, 30], "b": [5, 6, 7]}
    assert (runs.runs[0].steps.tolist(), runs.runs[0].config) == ([2, 3], {"env": "a"})
    assert "cut short" in runs.notes[0]
    with pytest.raises(DaboError, match=r"choose from '\S+_mean', '\S+_max'$"):
        read_runs(tmp_path, metric="env_runners/hist_stats/episode_reward")


def write_state(folder, step, floor=0.0, ended=False):
    history = []
    for at in range(10, step + 1, 10):
        shared = {"epoch": at / 20, "step": at}
        history.append({"loss": floor + 60 / at, "grad_norm": at, "learning_rate": 1 / at} | shared)
        history.append({"eval_loss": floor + 120 / at, "eval_runtime": 1 + at} | shared)
    if ended:  # The summary, and then `trainer.evaluate()` of the best checkpoint.
        history += [{"train_loss": 9, "total_flos": 1e9} | shared, {"eval_loss": 9} | shared]
    state = {"global_step": step, "max_steps": 40, "num_train_epochs": 2, "log_history": history}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "trainer_state.json").write_text(json.dumps(state | {"trial_params": None}, indent=2))
    (folder / "training_args.bin").write_bytes(b"a pickle, which is never loaded")


def test_hugging_face_states_checkpoints_and_runs(tmp_path):
    for step in (10, 20, 30):
        write_state(tmp_path / f"going/checkpoint-{step}", step)
        write_state(tmp_path / f"done/checkpoint-{step}", step, floor=1)
    write_state(tmp_path / "done", 40, floor=1, ended=True)
    with SummaryWriter(str(tmp_path / "going/runs/May03")) as writer:
        writer.add_scalar("eval/loss", 12, 10)

    runs = read_runs(tmp_path, metric="eval_loss")
    assert curves(runs) == {"done": [13, 7, 5, 4], "going": [12, 6, 4]}
    assert [(run.status, run.planned) for run in runs.runs] == [("finished", 40), (None, 40)]
    assert (runs.step, runs.runs[1].config) == ("step", {"learning_rate": 0.1})
    assert curves(read_runs(tmp_path / "going", metric="loss")) == {"going": [6, 3, 2]}
    assert curves(read_runs(tmp_path / "going/checkpoint-20", metric="loss")) == {"going": [6, 3]}
    assert curves(read_runs(tmp_path, metric="eval/loss")) == {"going/runs/May03": [12]}

    file = tmp_path / "going/checkpoint-30/trainer_state.json"
    [run] = read_runs(file, metric="loss", step="epoch").runs
    assert (run.steps.tolist(), run.values.tolist(), run.planned) == ([0.5, 1, 1.5], [6, 3, 2], 2)
    with pytest.raises(DaboError, match="--metric from 'loss', 'eval_loss'"):
        read_runs(file)
    file.write_text("{}")
    with pytest.raises(DaboError, match="no log_history"):
        read_runs(file.parent)


def test_ultralytics_results_with_their_planned_epochs(tmp_path):
    for name, epochs in {"train": 100, "train2": 30}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "args.yaml").write_text(f"epochs: {epochs}\nname: {name}\nlr0: 0.01\n")
        (tmp_path / name / "results.csv").write_text(
            "   epoch,  metrics/mAP50(B),  metrics/mAP50-95(B),  lr/pg0\n"
            "       1,               0.3,                  0.1,   0.003\n"
            "       2,               0.5,                  0.2,   0.006\n"
        )
    runs = read_runs(tmp_path, metric="mAP50-95(B)")
    assert (runs.mode, curves(runs)) == ("max", {"train": [0.1, 0.2], "train2": [0.1, 0.2]})
    assert [run.planned for run in runs.runs] == [100, 30]
    assert runs.runs[0].config == {"epochs": 100, "lr0": 0.01}
    assert read_runs(tmp_path / "train2/results.csv", metric="mAP50(B)").runs[0].planned == 30


@pytest.mark.slow
def test_hugging_face_through_its_own_trainer(tmp_path):
    transformers = pytest.importorskip("transformers")

    class Line(torch.nn.Linear):
        def forward(self, x, labels):
            return {"loss": (super().forward(x) - labels).square().mean()}

    class Interrupt(transformers.TrainerCallback):
        def on_step_begin(self, args, state, control, **_):
            if state.global_step == 8:
                raise InterruptedError

    data = [{"x": torch.tensor([i / 8]), "labels": torch.tensor([i / 4])} for i in range(8)]
    every = {f"{kind}_steps": 2 for kind in ("logging", "eval", "save")} | {"max_steps": 12}
    logged = {}
    for name, callbacks in {"cut": [Interrupt], "whole": []}.items():
        settings = transformers.TrainingArguments(
            tmp_path / name, eval_strategy="steps", use_cpu=True, report_to="none", **every
        )
        trainer = transformers.Trainer(
            Line(1, 1), settings, train_dataset=data, eval_dataset=data, callbacks=callbacks
        )
        with suppress(InterruptedError):
            trainer.train()
            trainer.save_state()
        logged[name] = [row["eval_loss"] for row in trainer.state.log_history if "eval_loss" in row]
    runs = read_runs(tmp_path, metric="eval_loss")
    assert curves(runs) == logged
    assert [(run.steps[-1], run.planned) for run in runs.runs] == [(8, 12), (12, 12)]
    assert [run.status for run in runs.runs] == [None, "finished"]


@pytest.mark.slow
def test_keras_through_its_own_logger(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    keras = pytest.importorskip("keras")
    model, x = keras.Sequential([keras.layers.Dense(1)]), np.linspace(0, 1, 8)[:, None]
    model.compile("sgd", "mse")
    callbacks = [
        keras.callbacks.LearningRateScheduler(lambda epoch: 0.1 / (1 + epoch)),
        keras.callbacks.CSVLogger(tmp_path / "fit.csv", append=True),
    ]
    fit = partial(model.fit, x, x, validation_data=(x, x), callbacks=callbacks, verbose=0)
    first, resumed = fit(epochs=5).history, fit(initial_epoch=4, epochs=7).history
    [run] = read_runs(tmp_path / "fit.csv", metric="val_loss").runs
    assert run.steps.tolist() == list(range(7))
    assert run.values == pytest.approx(first["val_loss"][:4] + resumed["val_loss"])


@pytest.mark.slow
def test_lightning_through_its_own_logger(tmp_path):
    loggers = pytest.importorskip("lightning.pytorch.loggers")
    for width in (8, 16):
        logger = loggers.CSVLogger(tmp_path)
        logger.log_hyperparams({"width": width, "max_epochs": 10})
        for epoch in range(3):
            logger.log_metrics({"lr-Adam": 0.1**epoch}, 5 * epoch)
            logger.log_metrics({"train_loss": 1 / (1 + epoch), "epoch": epoch}, 5 * epoch + 4)
            logger.log_metrics({"val_loss": width - epoch, "epoch": epoch}, 5 * epoch + 4)
        logger.finalize("success")
    (tmp_path / "lightning_logs/version_0/predictions.csv").write_text("id,label\n1,cat\n")
    runs = read_runs(tmp_path / "lightning_logs", metric="val_loss")
    assert curves(runs) == {"version_0": [8, 7, 6], "version_1": [16, 15, 14]}
    assert (runs.step, runs.runs[1].config["width"], runs.runs[1].planned) == ("epoch", 16, 9)


def test_lightning_folders_with_their_hyperparameters(tmp_path):
    for version in range(2):
        folder = tmp_path / f"version_{version}"
        folder.mkdir()
        (folder / "metrics.csv").write_text(f"epoch,step,val_loss\n0,9,{version + 2}\n1,19,1\n")
        (folder / "hparams.yaml").write_text(
            f"depth: {version}\nbetas: !!python/tuple [1, 2]\nact: !!python/name:os.abort ''\n"
        )
    runs = read_runs(tmp_path)
    assert curves(runs) == {"version_0": [2, 1], "version_1": [3, 1]}
    assert runs.runs[1].config == {"depth": 1, "betas": [1, 2], "act": "os.abort"}


def test_tensorboard_events(tmp_path):
    for name, losses in {"a": [3, 2, 1], "b": [4, math.nan]}.items():
        with SummaryWriter(str(tmp_path / name)) as writer:
            writer.file_writer.add_summary(hparams({"size": len(losses), "act": name}, {})[1])
            writer.add_text("note", "not a scalar")
            for step, loss in enumerate(losses):
                writer.add_scalar("val/loss", loss, 100 * step, walltime=50 + 3 * step)
    [events] = (tmp_path / "a").iterdir()
    events.write_bytes(events.read_bytes() + b"\x40\0\0\0\0\0\0\0 half a record")
    first, second = read_runs(tmp_path).runs
    assert (first.steps.tolist(), first.values.tolist()) == ([0, 100, 200], [3, 2, 1])
    assert (first.config, first.seconds.tolist()) == ({"act": "a", "size": 3}, [3, 3, 3])
    assert second.diverged
    assert curves(read_runs(events)) == {"a": [3, 2, 1]}

    events.write_bytes(b"this is not an event file")
    with pytest.raises(DaboError, match="damaged"):
        read_runs(tmp_path)


@WRITERS
def test_the_subfolders_of_add_scalars_and_add_hparams_are_not_runs(library, tmp_path):
    for name, size in {"small": 1, "loss_large": 2}.items():
        with library.SummaryWriter(str(tmp_path / name)) as writer:
            for step in range(3):
                writer.add_scalars("fit/loss", {"train": 3 - step, "val": 9 * size - step}, step)
                writer.add_scalar("accuracy", step / 4, step)
            writer.add_hparams({"size": size}, {"accuracy": 0.5})
    runs = read_runs(tmp_path, metric="fit/loss/val")
    assert curves(runs) == {"loss_large": [18, 17, 16], "small": [9, 8, 7]}
    assert ([run.config for run in runs.runs], runs.notes) == ([{"size": 2}, {"size": 1}], [])
    assert curves(read_runs(tmp_path / "small", metric="accuracy")) == {"small": [0, 0.25, 0.5]}


@WRITERS
def test_runs_named_like_tags_or_splits_stay_runs(library, tmp_path):
    for name in ("loss_a", "test"):
        with library.SummaryWriter(str(tmp_path / name)) as writer:
            for loss in (3, 2):
                writer.add_scalar("loss", loss)  # with no step
    assert curves(read_runs(tmp_path)) == {"loss_a": [3, 2], "test": [3, 2]}


def test_keras_events_join_their_two_folders(tmp_path):
    for split, loss in {"train": 1.0, "validation": 2.0}.items():
        writer = Writer(str(tmp_path / "run" / split))
        writer.add_scalar("epoch_loss", loss, 0)
        writer.add_scalar("epoch_loss", loss / 2, 1)
        writer.close()
    assert curves(read_runs(tmp_path)) == {"run": [2, 1]}
    assert curves(read_runs(tmp_path, metric="train/epoch_loss")) == {"run": [1, 0.5]}


@pytest.mark.parametrize("journal", [False, True])
def test_an_optuna_study(journal, tmp_path):
    url = storage = f"sqlite:///{tmp_path}/my studies.db"
    if journal:
        url = str(tmp_path / "journal.log")
        storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(url))
    study = optuna.create_study(storage=storage, study_name="tuned", direction="maximize")

    def objective(trial):
        trial.suggest_float("lr", 1e-4, 1, log=True)
        trial.suggest_int("depth", 1, 4)
        trial.suggest_categorical("act", ["relu", None])
        trial.report(0.5, 0)
        if trial.number == 1:
            raise optuna.TrialPruned
        trial.report(math.nan if trial.number else 0.75, 1)
        return 0.75

    study.optimize(objective, n_trials=3)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    runs = read_runs(url)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
    assert runs.mode == "max"
    assert [run.config for run in runs.runs] == [trial.params for trial in study.trials]
    assert [run.status for run in runs.runs] == ["finished", "stopped", "finished"]
    assert (runs.runs[0].values.tolist(), runs.runs[2].diverged) == ([0.5, 0.75], True)

    optuna.create_study(storage=storage, study_name="empty")
    with pytest.raises(DaboError, match="--study from"):
        read_runs(url)
    with pytest.raises(DaboError, match=r"trial\.report"):
        read_runs(url, study="empty")


@pytest.mark.parametrize("store", ["mlruns", pytest.param("mlflow.db", marks=pytest.mark.slow)])
def test_mlflow_through_its_own_client(store, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    path = tmp_path / store
    uri = path.as_uri() if store == "mlruns" else f"sqlite:///{path}"
    client = pytest.importorskip("mlflow").MlflowClient(uri)
    sweep, other = (client.create_experiment(name) for name in ("sweep", "other"))

    def write(experiment, name, losses, status="FINISHED", stride=10):
        run = client.create_run(experiment, run_name=name).info.run_id
        client.log_param(run, "optimizer/lr", 0.1)
        for i, loss in enumerate(losses):
            client.log_metric(run, "val/loss", loss, timestamp=2000 * (i + 1), step=stride * i)
            client.log_metric(run, "system/cpu_loss", i, step=i)
        client.log_text(run, "step,loss\n1,1\n", "table.csv")
        client.set_terminated(run, status)
        return run

    write(sweep, "good", [3, 2, 1])
    write(sweep, "wild", [3, math.inf, math.nan], "FAILED")
    client.delete_run(write(sweep, "deleted", [0, 0]))
    twins = [write(other, "twin", [5, 4], stride=0) for _ in range(2)]

    with pytest.raises(DaboError, match=r"--study from 'other', 'sweep'$"):
        read_runs(path)
    good, wild = read_runs(path, study="sweep").runs
    assert (good.name, good.steps.tolist(), good.values.tolist()) == (
        "good",
        [0, 10, 20],
        [3, 2, 1],
    )
    assert (good.config, good.seconds.tolist()) == ({"optimizer/lr": 0.1}, [2, 2, 2])
    assert (good.status, wild.status) == ("finished", "failed")
    np.testing.assert_array_equal(wild.values, [3, math.nan, math.nan])
    assert curves(read_runs(path, study="other")) == {f"twin {run[:8]}": [5, 4] for run in twins}


def test_other_sources_are_refused(tmp_path):
    with pytest.raises(DaboError, match="holds no Ray Tune trials"):
        read_runs(tmp_path)
    with pytest.raises(DaboError, match="no file or folder"):
        read_runs(tmp_path / "missing.csv")
    sqlite3.connect(tmp_path / "shop.db").execute("CREATE TABLE orders (id)").connection.close()
    with pytest.raises(DaboError, match="Optuna database"):
        read_runs(tmp_path / "shop.db")
