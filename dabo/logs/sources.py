"""Recognises a source, and reads its runs."""

import os
import re
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from dabo._storage.study_format import is_saved_study
from dabo._text import plain
from dabo.errors import DaboError
from dabo.logs import (
    console,
    files,
    huggingface,
    layouts,
    metrics,
    mlflow,
    optuna,
    saved_study,
    sizes,
    tables,
    tensorboard,
    tune,
    wandb,
)
from dabo.logs.curves import split_runs
from dabo.logs.log import Log, Stated
from dabo.logs.runs import Declared, Runs

_SQLITE, _JOURNAL = b"SQLite format 3\0", b'{"op_code":'


def read_runs(
    path: str | os.PathLike[str],
    *,
    metric: str | None = None,
    mode: str | None = None,
    step: str | None = None,
    run: str | None = None,
    study: str | None = None,
) -> Runs:
    """Read the learning curves in a log file, a folder of logs, or Optuna's or MLflow's database.

    Whatever is left out is worked out where there is only one answer. Otherwise a `DaboError`
    lists the choices.

    Args:
        metric: The column or tag of the values. A pattern (`*loss`) reads columns as runs.
        mode: "min" or "max".
        step: The column that counts progress, or "row".
        run: The column that tells runs apart, several with commas between, or "reset".
        study: One of several studies, experiments or values of a `task` column.
    """
    if mode not in (None, "min", "max"):
        raise DaboError(f"--mode must be min or max, not {mode!r}")
    source = Path(re.sub(r"^sqlite:/{1,3}", "", os.fspath(path))).expanduser()
    arguments = {"path": source.absolute(), "metric": metric, "mode": mode}
    arguments |= {"step": step, "run": run, "study": study}
    log = (
        _read_folder(source, metric, study)
        if source.is_dir()
        else _read_file(source, metric, study)
    )
    step, stored = step or log.stored.get("step"), log.stored.get("metric")
    if not metric or (
        stored and plain(stored.rpartition("/")[2]) == plain(metric) and metric not in log.columns
    ):
        metric = stored
    metric = layouts.make_long(log, metric, step, run, study)
    runs, metric, step = split_runs(log, metric, step, run)
    if mode is None and log.stored.get("metric", metric) == metric:
        mode = log.stored.get("mode")
    declared = log.declared if metric in log.declared.objectives else Declared(log.declared.space)
    if not (mode := mode or declared.objectives.get(metric) or metrics.mode_of(metric)):
        raise DaboError(
            f"it is not plain whether lower or higher {metric!r} is better in {log.source}: "
            "pass --mode min or --mode max"
        )
    return Runs(log.source, metric, mode, step, runs, log.notes, declared, arguments)


def studies_in(path: Path) -> list[str]:
    """The Optuna studies or MLflow experiments in a database. Other files have none."""
    if (start := files.first_bytes(path)).startswith(_JOURNAL):
        with suppress(DaboError):
            return optuna.journal_studies(path)
    if start != _SQLITE:
        return []
    with suppress(sqlite3.Error), _database(path) as db:
        query = "name FROM experiments" if _is_mlflow(db) else "study_name FROM studies"
        return [name for (name,) in db.execute(f"SELECT {query}")]
    return []


def _database(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True))


def _is_mlflow(database: sqlite3.Connection) -> bool:
    return bool(
        database.execute("SELECT 1 FROM sqlite_master WHERE name = 'experiments'").fetchone()
    )


def _read_folder(folder: Path, metric: str | None, study: str | None) -> Log:
    found = files.files_under(folder)

    def named(name: str, beside: str = "") -> list[Path]:
        return [file for file in found if file.name == name and (file.parent / beside).exists()]

    events = [file for file in found if "tfevents" in file.name]
    if results := named("result.json", beside="params.json"):
        return tune.read_tune(folder, results, study)
    if runs := [file for file in found if file.suffix == ".wandb"]:
        return wandb.read_wandb(folder, runs, study)
    # From MLflow 3 on, `mlruns` holds only artifacts.
    beside = folder.resolve().parent if folder.resolve().name == "mlruns" else folder
    if (database := beside / "mlflow.db").is_file() and not named("meta.yaml", "metrics"):
        return _read_file(database, metric, study)
    # The Trainer writes events too, where `eval_loss` is `eval/loss`.
    if (states := named("trainer_state.json")) and not (events and "/" in (metric or "")):
        return huggingface.read_trainer_folder(folder, states)
    if events and not named("results.csv", beside="args.yaml"):
        return tensorboard.read_tensorboard(folder, events)
    if logs := [file for file in found if file.suffix.lower() in tables.SUFFIXES]:
        return tables.read_tables(folder, logs)
    if runs := [f for f in named("meta.yaml", "metrics") if "models" not in f.parts[-3:-2]]:
        return mlflow.read_mlruns(folder, runs, study)
    raise DaboError(
        f"{folder} holds no Ray Tune trials, Trainer states, TensorBoard events, MLflow or W&B "
        "runs, or CSV, JSON Lines or Parquet files. For a database or a JSON file, name the "
        "file itself"
    )


def _read_file(path: Path, metric: str | None, study: str | None) -> Log:
    if not path.is_file():
        raise DaboError(f"there is no file or folder {path}")
    sizes.check_files(path, [path])
    if (start := files.first_bytes(path)).startswith(_JOURNAL):
        return optuna.read_optuna(path, None, metric, study)
    if start == _SQLITE:
        try:
            with _database(path) as db:
                if _is_mlflow(db):
                    return mlflow.read_mlflow_database(path, db, study)
                return optuna.read_optuna(path, db, metric, study)
        except sqlite3.Error as error:
            raise DaboError(f"{path} cannot be read as a database of runs: {error}") from error
    if is_saved_study(path):
        return saved_study.read_study(path)
    if "tfevents" in path.name:
        return tensorboard.read_tensorboard(path.parent, [path])
    if path.suffix == ".wandb":
        return wandb.read_wandb(path, [path], study)
    if console.is_console(path):
        return console.read_console(path, files.read_text(path), metric)
    log = tables.read_table(path)
    if tables.has_settings(path):
        log.stated[path.stem] = Stated(files.config_in(path.parent))
    return log
