"""Recognises a source, and reads its runs."""

import os
import re
from pathlib import Path

from dabo.errors import DaboError
from dabo.logs import folders, layouts, names, optuna_db, sizes
from dabo.logs.curves import split_runs
from dabo.logs.files import first_bytes, read_file
from dabo.logs.log import Log
from dabo.logs.runs import Runs


def read_runs(
    path: str | os.PathLike[str],
    *,
    metric: str | None = None,
    mode: str | None = None,
    step: str | None = None,
    run: str | None = None,
    study: str | None = None,
) -> Runs:
    """Read the learning curves in a log file, a folder of logs or an Optuna database.

    Whatever is left out is worked out where there is only one answer. Otherwise a `DaboError`
    lists the choices.

    Args:
        metric: The column or tag of the values. A pattern (`*loss`) reads columns as runs.
        mode: "min" or "max".
        step: The column that counts progress, or "row".
        run: The column that tells runs apart, or several with commas between.
        study: One of several Optuna studies, Tune experiments or values of a `task` column.
    """
    if mode not in (None, "min", "max"):
        raise DaboError(f"--mode must be min or max, not {mode!r}")
    log = _open(Path(re.sub(r"^sqlite:/{1,3}", "", os.fspath(path))).expanduser(), study)
    if log.frame.empty:
        raise DaboError(f"{log.source} has no rows of data")
    if not log.configs:
        layouts.select_task(log, study)
    layouts.unfold_rows(log)
    step = step or log.stored.get("step")
    metric = layouts.select_tag(log, metric or log.stored.get("metric"))
    if run is None:
        metric = layouts.stack_columns(log, metric, step)
    if log.frame.empty:
        raise DaboError(f"{log.source} has no rows of data")
    runs, metric, step = split_runs(log, metric, step, run)

    if mode is None and log.stored.get("metric", metric) == metric:
        mode = log.stored.get("mode")
    mode = mode or names.mode_of(metric)
    if mode is None:
        raise DaboError(
            f"it is not plain whether lower or higher {metric!r} is better in {log.source}: "
            "pass --mode min or --mode max"
        )
    return Runs(log.source, metric, mode, step, runs, log.notes)


def _open(path: Path, study: str | None) -> Log:
    if path.is_dir():
        return folders.read_folder(path, study)
    if not path.is_file():
        raise DaboError(f"there is no file or folder {path}")
    if first_bytes(path) == optuna_db.MAGIC:
        return optuna_db.read_optuna(path, study)
    sizes.check(path, bytes=path.stat().st_size)
    if folders.is_events(path):
        return folders.read_tensorboard(path.parent, [path])
    return read_file(path)
