"""LCBench, PD1 and TaskSet, as their publishers ship them."""

import gzip
import json
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import IO, Any

import numpy as np

from dabo.benchmarks.data.table import Row, Table, mark_diverged
from dabo.errors import DaboError

LCBENCH_SPACE: dict[str, dict[str, Any]] = {
    "batch_size": {"low": 16, "high": 512, "log": True, "int": True},
    "learning_rate": {"low": 1e-4, "high": 0.1, "log": True},
    "momentum": {"low": 0.1, "high": 0.99, "log": True},
    "weight_decay": {"low": 1e-5, "high": 0.1},
    "num_layers": {"low": 1, "high": 4, "int": True},
    "max_units": {"low": 64, "high": 1024, "log": True, "int": True},
    "max_dropout": {"low": 0.0, "high": 1.0},
}
PD1_SPACE: dict[str, dict[str, Any]] = {
    "learning_rate": {"low": 1e-5, "high": 10.0, "log": True},
    "power": {"low": 0.1, "high": 2.0},
    "decay_steps_factor": {"low": 0.01, "high": 0.99},
    "one_minus_momentum": {"low": 1e-3, "high": 1.0, "log": True},
}
PD1_FILES = "pd1_*_results.jsonl*"
TASKSET_PREFIX = "FixedTextRNNClassification_"


@contextmanager
def _reading(path: Path, benchmark: str) -> Iterator[None]:
    """Turn whatever a damaged or foreign file raises into one line that names it."""
    damage = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError)
    try:
        yield
    except DaboError:
        raise
    except KeyError as error:
        raise DaboError(f"{path} is not in {benchmark}'s layout: a run lacks {error}") from None
    except (*damage, ValueError, TypeError, AttributeError) as error:
        raise DaboError(f"{path} cannot be read as {benchmark}: {error}") from None


def _mode_of(metric: str) -> str:
    return "max" if "accuracy" in metric else "min"


def read_lcbench(path: Path, metric: str | None = None) -> list[Table]:
    """Read `data_2k_lw.zip`, or the JSON file inside it."""
    metric = metric or "Train/val_balanced_accuracy"

    def shrink(node: dict[str, Any]) -> Any:
        # The file is a gigabyte: each run's other logs are dropped as soon as it is parsed.
        return _lcbench_row(node, metric) if "log" in node and "config" in node else node

    with _reading(path, "LCBench"), _open_lcbench(path) as file:
        tasks = json.load(file, object_hook=shrink)
        return [
            Table.of(name, _mode_of(metric), runs.values(), space=LCBENCH_SPACE)
            for name, runs in tasks.items()
        ]


@contextmanager
def _open_lcbench(path: Path) -> Iterator[IO[bytes]]:
    if path.suffix.lower() != ".zip":
        with path.open("rb") as file:
            yield file
        return
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".json")]
        if not members:
            raise DaboError(f"{path} holds no JSON file, so it is not LCBench's archive")
        with archive.open(max(members, key=lambda member: member.file_size)) as file:
            yield file


def _lcbench_row(run: dict[str, Any], metric: str) -> Row:
    log = run["log"]
    if metric not in log:
        raise DaboError(f"LCBench has no metric {metric!r}: choose from {', '.join(log)}")
    config = {key: run["config"][key] for key in LCBENCH_SPACE}
    config["num_layers"] = int(config["num_layers"])  # One layer is stored as `true`.
    # The first value is the untrained network's and the last repeats. `time` is cumulative.
    seconds = np.diff(np.array(log.get("time", []), dtype=float))
    return Row.recorded(config, log[metric][1:-1], seconds=seconds)


def read_taskset(path: Path, metric: str | None = None) -> Table:
    """Read one task's file. `metric` is the split whose loss counts: train, valid or test."""
    with _reading(path, "TaskSet"):
        rows = [
            Row.recorded(_taskset_config(run["hp"]), run[metric or "valid"]["loss"][1:])
            for run in json.loads(path.read_bytes())
        ]
    return Table.of(path.stem.removeprefix(TASKSET_PREFIX), "min", rows)


def _taskset_config(hyperparameters: dict[str, float]) -> dict[str, float]:
    """The betas were drawn as a logarithmic distance from one."""
    return dict(
        (f"one_minus_{key}", 1 - float(x)) if key.startswith("beta") else (key, float(x))
        for key, x in hyperparameters.items()
    )


def read_pd1(paths: Iterable[Path], metric: str | None = None) -> list[Table]:
    """Read `pd1.tar.gz`, or the result files inside it.

    Steps carry no time: `train_cost` is the training loss, not a duration.
    """
    metric = metric or "valid/error_rate"
    tasks: dict[str, dict[tuple[float, ...], tuple[Row, bool]]] = {}
    for path in paths:
        with _reading(path, "PD1"):
            for run in _pd1_runs(path):
                row, diverged = _pd1_row(run, metric), run.get("status") == "diverged"
                runs = tasks.setdefault(run["study_group"], {})
                # A configuration that is in both phases counts once, by its longer record.
                key = tuple(row.config.values())
                if key not in runs or _finite_steps(row) > _finite_steps(runs[key][0]):
                    runs[key] = row, diverged
        if not tasks:
            raise DaboError(f"{path} holds no run of PD1: its files are named {PD1_FILES}")
    return [
        Table.of(name, _mode_of(metric), mark_diverged(list(runs.values())), space=PD1_SPACE)
        for name, runs in sorted(tasks.items())
    ]


def _finite_steps(row: Row) -> int:
    return len(row.curve) - row.diverged


def _pd1_runs(path: Path) -> Iterator[dict[str, Any]]:
    if fnmatch(path.name, PD1_FILES):
        with path.open("rb") as file:
            yield from _json_lines(file, path.name)
        return
    with tarfile.open(path) as archive:
        for member in archive:
            if fnmatch(Path(member.name).name, PD1_FILES) and member.isfile():
                yield from _json_lines(archive.extractfile(member), member.name)


def _json_lines(file: Any, name: str) -> Iterator[dict[str, Any]]:
    lines = gzip.open(file) if name.endswith(".gz") else file  # noqa: SIM115
    return (json.loads(line) for line in lines if line.strip())


def _pd1_row(run: dict[str, Any], metric: str) -> Row:
    config = {
        "learning_rate": run["hps.lr_hparams.initial_value"],
        "power": run["hps.lr_hparams.power"],
        "decay_steps_factor": run["hps.lr_hparams.decay_steps_factor"],
        "one_minus_momentum": 1 - run["hps.opt_hparams.momentum"],
    }
    values = run[metric] if isinstance(run.get(metric), list) else []
    if run.get("status") != "diverged":  # A null in a healthy run is a lost evaluation.
        values = [value for value in values if value is not None]
    return Row.recorded(config, values)
