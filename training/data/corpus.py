"""Reads folders of curve tables into clean real tasks."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dabo._space.encoding import flatten
from dabo.errors import DaboError
from dabo.logs import read_runs
from dabo.training.data.tables import read_parquet

COLUMNS = ("task", "config", "mode", "curve")
MIN_RUNS = 8
MIN_STEPS = 3
SAMPLE = Path(__file__).parent / "sample"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RealTask:
    source: str
    """The table's file name, or that of its folder where a folder holds one source in parts."""
    name: str
    mode: str
    configs: list[dict[str, Any]]
    curves: np.ndarray
    """[runs, longest]. Lower is better; NaN from a divergence onward, and past a run's end."""
    lengths: np.ndarray
    """Steps recorded for each run. A diverged run counts as known to the end."""

    def matches(self, patterns: Iterable[str]) -> bool:
        """Whether a pattern names this task's source, or its `source/task`."""
        names = (self.source, f"{self.source}/{self.name}")
        return any(fnmatch(name, pattern) for name in names for pattern in patterns)


def read_corpus(paths: Sequence[Path], **log_options: str | None) -> list[RealTask]:
    """Read curve tables, folders of them, or logs, dropping what is too small to learn from.

    Anything that is not a curve table is one task, which `dabo.logs.read_runs` reads with
    `log_options`.
    """
    tasks = []
    for path in dict.fromkeys(path.resolve() for path in paths):
        sources = dict(_find_tables(path))
        for source, files in sources.items():
            runs = pd.concat([_read_table(file) for file in files])
            if (allowed := _tuning_tasks(files[0])) is not None:
                runs = runs[runs["task"].isin(allowed)]
            tasks += [_clean(source, str(name), rows) for name, rows in runs.groupby("task")]
        if not sources:
            tasks.append(_clean(path.parent.name, path.stem, _read_logs(path, log_options)))
    usable = [task for task in tasks if task is not None]
    if usable and len(usable) < len(tasks):
        log.warning("Left out %d tasks that are flat or too small.", len(tasks) - len(usable))
    if not usable:
        raise DaboError(
            f"the corpus in {', '.join(map(str, paths))} is empty: it needs a task with at least "
            f"{MIN_RUNS} different runs of {MIN_STEPS} or more steps"
        )
    return list(_named_apart(usable))


def task_weights(tasks: Sequence[RealTask], emphasis: Mapping[str, float]) -> np.ndarray:
    """How often to draw each task. A source counts as the root of its number of tasks."""
    sizes = Counter(task.source for task in tasks)
    weights = np.array(
        [
            emphasis.get(task.source, 1.0)
            * min(1, len(task.curves) / 64)
            / sizes[task.source] ** 0.5
            for task in tasks
        ]
    )
    return weights / weights.sum()


def _named_apart(tasks: Sequence[RealTask]) -> Iterator[RealTask]:
    """Two folders may each hold a `runs.parquet` or a `metrics.csv`."""
    seen: Counter[tuple[str, str]] = Counter()
    for task in tasks:
        seen[task.source, task.name] += 1
        count = seen[task.source, task.name]
        yield task if count == 1 else replace(task, name=f"{task.name} ({count})")


def _find_tables(path: Path) -> Iterator[tuple[str, list[Path]]]:
    """Each source's curve tables, if `path` holds any."""
    if not path.exists():
        raise DaboError(f"the corpus {path} does not exist")
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    if not files:
        raise DaboError(f"the corpus in {path} is empty: the folder has no files")
    files = [f for f in files if f.suffix.lower() == ".parquet" and not f.name.startswith(".")]
    if not any(map(_is_curve_table, files)):
        return
    parts = [file for file in files if file.stem.startswith("part-")]
    if parts:
        yield parts[0].parent.name, parts
    yield from ((file.stem, [file]) for file in files if file not in parts)


def _tuning_tasks(table: Path) -> list[str] | None:
    """Where a `suites.json` names a benchmark's tuning tasks, the others are only for reporting."""
    path = table.with_name("suites.json")
    try:
        suites = json.loads(path.read_bytes()) if path.exists() else {}
        return suites.get(table.stem, {}).get("tuning_tasks")
    except (ValueError, AttributeError) as error:
        raise DaboError(f"{path} must be a JSON object with one for each table: {error}") from None


def _is_curve_table(path: Path) -> bool:
    """One run a row, where a log has one report a row."""
    names = {name.strip().lower() for name in read_parquet(path).column_names}
    return "curve" in names or (len(names & set(COLUMNS)) > 1 and "step" not in names)


def _read_logs(path: Path, options: Mapping[str, str | None]) -> pd.DataFrame:
    logged = read_runs(path, **options)
    for note in logged.notes:
        log.warning(note)
    configs = [flatten(run.config) for run in logged.runs]
    curves = [curve.astype(np.float32) for curve in logged.aligned()[1]]
    columns = {"config": list(map(json.dumps, configs)), "parsed": configs, "curve": curves}
    return pd.DataFrame(columns).assign(mode=logged.mode)


def _read_table(path: Path) -> pd.DataFrame:
    runs = read_parquet(path).to_pandas().rename(columns=lambda name: name.strip().lower())
    if missing := [name for name in COLUMNS if name not in runs]:
        raise DaboError(
            f"{path} lacks the column {', '.join(missing)}: a curve table has {', '.join(COLUMNS)}"
        )
    runs = runs.dropna(subset=["curve"])
    runs["mode"] = runs["mode"].astype(str).str.strip().str.lower()
    if wrong := set(runs["mode"]) - {"min", "max"}:
        raise DaboError(f"{path} has the mode {wrong.pop()!r}: it must be 'min' or 'max'")
    if runs["task"].isna().any():
        raise DaboError(f"{path} has a run with no task")
    try:
        runs["curve"] = [_numbers(curve) for curve in runs["curve"]]
    except (TypeError, ValueError) as error:
        raise DaboError(f"{path}: each curve must be a list of numbers ({error})") from error
    try:
        runs["parsed"] = [dict(json.loads(config)) for config in runs["config"]]
    except (TypeError, ValueError) as error:
        raise DaboError(f"{path}: each config must be a JSON object as text ({error})") from error
    return runs


def _numbers(curve: Any) -> np.ndarray:
    if np.ndim(curve) != 1:
        raise TypeError(f"found {curve!r:.30}")
    with np.errstate(over="ignore"):  # too large for float32 is diverged
        return np.asarray(curve, np.float32)


def _clean(source: str, name: str, runs: pd.DataFrame) -> RealTask | None:
    if runs["mode"].nunique() > 1:
        raise DaboError(f"the task {source}/{name} has both modes, 'min' and 'max'")
    mode = runs["mode"].iloc[0]
    runs = runs[~runs.assign(curve=runs["curve"].map(bytes)).duplicated(["config", "curve"])]
    lengths = runs["curve"].map(len).to_numpy(dtype=np.int64, copy=True)
    curves = np.full((len(runs), lengths.max()), np.nan, np.float32)
    for row, curve in enumerate(runs["curve"]):
        finite = np.logical_and.accumulate(np.isfinite(curve))
        curves[row, : finite.sum()] = curve[finite] if mode == "min" else -curve[finite]
        if not finite.all():
            lengths[row] = curves.shape[1]
    keep = lengths >= MIN_STEPS
    curves, lengths = curves[keep], lengths[keep]
    if (np.isfinite(curves).sum(1) >= MIN_STEPS).sum() < MIN_RUNS:
        return None
    if np.nanmin(curves) == np.nanmax(curves):
        return None
    if _starts_untrained(curves):
        curves, lengths = curves[:, 1:], lengths - 1
    return RealTask(source, name, mode, list(runs["parsed"][keep]), curves, lengths)


def _starts_untrained(curves: np.ndarray) -> bool:
    """Untrained models all score alike, and then part ways within a step."""
    low, high = np.nanquantile(curves[:, :2], [0.1, 0.9], axis=0)
    first, second = high - low
    return bool(curves.shape[1] > 10 and first < 0.15 * second)
