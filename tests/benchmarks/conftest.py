import gzip
import io
import json
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from dabo.benchmarks import plots
from dabo.benchmarks.data.table import Row, Table
from dabo.cli import main


def landscape(runs, steps, seed=0):
    """Configurations and loss curves whose floor rises with the distance from an optimum."""
    rng = np.random.default_rng(seed)
    configs = [
        {"lr": 10 ** rng.uniform(-4, 0), "depth": int(rng.integers(1, 9)), "act": "ab"[run % 2]}
        for run in range(runs)
    ]
    floors = [0.2 + 0.1 * (np.log10(c["lr"]) + 2) ** 2 + 0.01 * c["depth"] for c in configs]
    return configs, [floor + np.arange(1, steps + 1) ** -0.8 for floor in floors]


@pytest.fixture
def make_table():
    def make(runs=40, steps=9, mode="min", name="task", seed=0):
        configs, curves = landscape(runs, steps, seed)
        sign = 1 if mode == "min" else -1
        rows = [Row.recorded(c, sign * curve) for c, curve in zip(configs, curves, strict=True)]
        return Table.of(name, mode, rows)

    return make


@pytest.fixture
def table_of():
    def make(*curves, mode="min"):
        rows = [Row.recorded({"x": index}, curve) for index, curve in enumerate(curves)]
        return Table.of("task", mode, rows)

    return make


@pytest.fixture
def suite_folder(tmp_path):
    """One suite of three tasks, the first of them a tuning task."""
    runs = [
        {"task": task, "config": json.dumps(config), "mode": "min", "curve": curve}
        for seed, task in enumerate(["first", "second", "third"])
        for config, curve in zip(*landscape(30, 10, seed), strict=True)
    ]
    folder = tmp_path / "data"
    folder.mkdir()
    pd.DataFrame(runs).to_parquet(folder / "toy.parquet")
    details = {"space": {"lr": {"low": 1e-4, "high": 1, "log": True}}, "tuning_tasks": ["first"]}
    (folder / "suites.json").write_text(json.dumps({"toy": details}))
    return folder


def pd1_run(rate, errors, status="done", group="cifar10_wrn,cifar10,wide_resnet,wrn,256"):
    run = {
        "study_group": group,
        "status": status,
        "hps.lr_hparams.initial_value": rate,
        "hps.lr_hparams.power": 1.0,
        "hps.lr_hparams.decay_steps_factor": 0.5,
        "hps.opt_hparams.momentum": 0.75,
    }
    if errors is not ...:
        run |= {"valid/error_rate": errors, "epoch": errors and list(range(len(errors)))}
    return run


@pytest.fixture
def pd1_archive(tmp_path):
    files = {
        "matched_phase0": [
            pd1_run(0.1, [0.9, 0.5]),
            pd1_run(0.2, [0.8, 0.6, 0.5, 0.45, 0.4]),
            pd1_run(0.3, [0.9, None, 0.7, None]),
        ],
        "matched_phase1": [
            pd1_run(0.1, [0.9, 0.5, 0.3, 0.2, 0.1]),
            pd1_run(1.0, [0.9, 0.95], "diverged"),
            pd1_run(2.0, [0.9, None, None], "diverged"),
        ],
        "unmatched_phase0": [pd1_run(5.0, None, "diverged"), pd1_run(9.0, ..., "diverged")],
        "unmatched_phase1": [
            pd1_run(rate, [0.5, rate], group="mnist_cnn,mnist,cnn,cnn,256") for rate in (0.1, 0.2)
        ],
    }
    path = tmp_path / "pd1.tar.gz"
    members = {
        f"pd1/pd1_{name}_results.jsonl.gz": gzip.compress("\n".join(map(json.dumps, runs)).encode())
        for name, runs in files.items()
    }
    with tarfile.open(path, "w:gz") as archive:
        for name, data in {"pd1/README.txt": b"PD1", **members}.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


@pytest.fixture
def lcbench_archive(tmp_path):
    def run(layers, accuracies):
        config = {"batch_size": 64, "learning_rate": 0.01, "momentum": 0.5, "weight_decay": 0.01}
        config |= {"num_layers": layers, "max_units": 128, "max_dropout": 0.1, "optimizer": "sgd"}
        log = {
            "Train/val_balanced_accuracy": accuracies,
            "Train/val_cross_entropy": [1 - accuracy for accuracy in accuracies],
            "time": [1, 3, 6, 10, 10],
        }
        return {"config": config, "log": log, "results": {"OpenML_task_id": 1}}

    runs = {"0": run(True, [0.125, 0.25, 0.5, 0.75, 0.75]), "1": run(3, [0.1, 0.2, 0.3, 0.4, 0.4])}
    path = tmp_path / "data_2k_lw.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data_2k_lw.json", json.dumps({"adult": runs, "car": runs}))
    return path


@pytest.fixture
def taskset_file(tmp_path):
    def run(rate, losses):
        splits = {split: {"loss": [9.0, 9.0]} for split in ("train", "test")}
        hyperparameters = {"learning_rate": rate, "beta1": 0.75, "beta2": 0.875}
        return {"hp": hyperparameters, **splits, "valid": {"loss": losses}}

    path = tmp_path / "FixedTextRNNClassification_imdb_patch32_GRU64_avg_bs128.json"
    path.write_text(json.dumps([run(0.01, [2, 0.7, 0.6, 0.5]), run(1, [2, 0.9, np.nan, np.nan])]))
    return path


@pytest.fixture
def quick_plots(monkeypatch):
    """Plots are drawn and saved, but without the automatic layout that takes most of their time."""
    monkeypatch.setattr(plots, "Figure", lambda figsize, layout: Figure(figsize))


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run `dabo` in an empty folder. Returns what it printed, or its error line."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")

    def run(*arguments, fails=False):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert bool(ended.value.code) == fails, (ended.value.code, printed.err)
        return f"{ended.value.code}{printed.err}" if fails else printed.out

    return run
