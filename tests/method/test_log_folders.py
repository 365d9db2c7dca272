"""Tune folders, TensorBoard events and Optuna databases, as their own libraries write them."""

import json
import math
import sqlite3

import pytest
from tensorboard.summary import Writer
from tensorboardX import SummaryWriter
from tensorboardX.summary import hparams

from dabo.errors import DaboError
from dabo.logs import read_runs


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


def test_keras_events_join_their_two_folders(tmp_path):
    for split, loss in {"train": 1.0, "validation": 2.0}.items():
        writer = Writer(str(tmp_path / "run" / split))
        writer.add_scalar("epoch_loss", loss, 0)
        writer.add_scalar("epoch_loss", loss / 2, 1)
        writer.close()
    with pytest.raises(DaboError, match="'train/epoch_loss', 'validation/epoch_loss'"):
        read_runs(tmp_path)
    assert curves(read_runs(tmp_path, metric="validation/epoch_loss")) == {"run": [2, 1]}


def test_an_optuna_database(tmp_path):
    optuna = pytest.importorskip("optuna")
    url = f"sqlite:///{tmp_path}/my studies.db"
    study = optuna.create_study(storage=url, study_name="tuned", direction="maximize")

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
    runs = read_runs(url)
    assert runs.mode == "max"
    assert [run.config for run in runs.runs] == [trial.params for trial in study.trials]
    assert [run.status for run in runs.runs] == ["finished", "stopped", "finished"]
    assert (runs.runs[0].values.tolist(), runs.runs[2].diverged) == ([0.5, 0.75], True)

    optuna.create_study(storage=url, study_name="empty")
    with pytest.raises(DaboError, match="--study from"):
        read_runs(url)
    with pytest.raises(DaboError, match=r"trial\.report"):
        read_runs(url, study="empty")


def test_other_sources_are_refused(tmp_path):
    with pytest.raises(DaboError, match="holds no Ray Tune trials"):
        read_runs(tmp_path)
    with pytest.raises(DaboError, match="no file or folder"):
        read_runs(tmp_path / "missing.csv")
    sqlite3.connect(tmp_path / "shop.db").execute("CREATE TABLE orders (id)").connection.close()
    with pytest.raises(DaboError, match="Optuna database"):
        read_runs(tmp_path / "shop.db")
