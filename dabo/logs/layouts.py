"""Turns the other shapes that a table of curves takes into the long one: a row for each report."""

import re
from collections import defaultdict
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from dabo.errors import DaboError
from dabo.logs import names, sizes
from dabo.logs.cells import DIVERGED
from dabo.logs.log import RUN, Log

_NUMBERED = re.compile(r"(.*?)_?(?<!\d)(\d{1,12})")
_FEWEST_STEP_COLUMNS = 3


def select_task(log: Log, study: str | None) -> None:
    """Curves of different tasks do not compare, so keep one."""
    for column in names.among(log.columns, names.TASKS)[:1]:
        tasks = log.frame[column].astype("string").fillna("")
        chosen = names.choose(study, list(tasks.unique()), log.source, "study")
        log.frame = log.frame[(tasks == chosen).to_numpy(bool)].drop(columns=column)
    for column in names.among(log.columns, ["mode"]):
        modes = set(log.frame[column].astype("string").dropna().str.lower())
        if modes in ({"min"}, {"max"}):
            log.stored["mode"] = modes.pop()
            log.frame = log.frame.drop(columns=column)


def unfold_rows(log: Log) -> None:
    """A row for each run, with its curve in a list or in columns such as `epoch_1`, `epoch_2`."""
    lists = [column for column in log.columns if _holds_curves(log, column)]
    groups = {} if lists or names.among(log.columns, ["step", "epoch"]) else _step_columns(log)
    if not lists and not groups:
        return
    frame = log.frame
    if RUN not in frame and not names.among(log.columns, names.RUNS + names.WEAK_RUNS):
        frame = frame.assign(**{RUN: [f"{log.place} {number}" for number in frame.index]})
    if lists:
        log.frame = _from_lists(frame, lists, log.source)
    else:
        log.frame = _from_step_columns(frame, groups, log.source)


def _holds_curves(log: Log, column: str) -> bool:
    if log.frame[column].dtype != object:
        return False
    named = names.is_metric(column) or names.is_bookkeeping(column)
    return named and any(isinstance(cell, list | np.ndarray) for cell in log.frame[column][:100])


def _from_lists(frame: pd.DataFrame, lists: list[str], source: str) -> pd.DataFrame:
    curves = {
        column: [cell if isinstance(cell, list | np.ndarray) else [] for cell in frame[column]]
        for column in lists
    }
    lengths = np.max([list(map(len, cells)) for cells in curves.values()], axis=0)
    sizes.check_table(source, int(lengths.sum()), len(frame.columns))
    long = frame.drop(columns=lists).iloc[np.repeat(np.arange(len(frame)), lengths)].copy()
    for column, cells in curves.items():
        values: list[object] = []
        for cell, length in zip(cells, lengths, strict=True):
            values += [item if item == item else DIVERGED for item in cell]
            values += [None] * (length - len(cell))
        long[column] = values
    if not names.among(lists, names.STEPS):
        long = long.drop(columns=names.among(long.columns, names.STEPS))
        long["step"] = np.concatenate([np.arange(1, length + 1) for length in lengths])
    return long


def _step_columns(log: Log) -> dict[str, dict[int, str]]:
    """For each metric, the column of each step."""
    groups: dict[str, dict[int, str]] = defaultdict(dict)
    for column in log.columns:
        if found := _NUMBERED.fullmatch(names.plain(column)):
            if found[1] in ("", "e", "ep", "t", *names.STEPS):
                groups["value"][int(found[2])] = column
            elif names.is_metric(found[1]):
                groups[found[1]][int(found[2])] = column
    return {name: group for name, group in groups.items() if len(group) >= _FEWEST_STEP_COLUMNS}


def _from_step_columns(
    frame: pd.DataFrame, groups: dict[str, dict[int, str]], source: str
) -> pd.DataFrame:
    steps = sorted({step for group in groups.values() for step in group})
    rest = frame.drop(columns=[column for group in groups.values() for column in group.values()])
    rest = rest.drop(columns=names.among(rest.columns, names.STEPS))
    sizes.check_table(source, len(frame) * len(steps), len(rest.columns) + len(groups))
    long = rest.iloc[np.tile(np.arange(len(frame)), len(steps))].copy()
    long["step"] = np.repeat(steps, len(frame))
    for name, group in groups.items():
        blank = frame[next(iter(group.values()))].where(np.zeros(len(frame), bool))
        long[name] = pd.concat([frame[group[s]] if s in group else blank for s in steps]).array
    return long


def select_tag(log: Log, metric: str | None) -> str | None:
    """Where a column says which metric or split each row holds, keep the rows of one metric.

    Returns the metric's column then, and otherwise `metric` as it was.
    """
    keys = [column for column in names.among(log.columns, names.SPLITS) if _is_split(log, column)]
    values = names.among(log.columns, ["value", "curve"])[:1]
    tags = [tag for tag in names.among(log.columns, names.TAGS) if _is_tag(log, tag)]
    keys += tags[:1] if values else []
    if not keys:
        return metric
    tagged = bool(values and tags)
    if not tagged:
        values = [column for column in log.columns if names.is_metric(column)]
    labels, *others = (log.frame[key].astype("string").fillna("").str.strip() for key in keys)
    for other in others:
        labels = labels + "_" + other.array
    choices = {
        label if tagged else f"{label}_{column}": (label, column)
        for label in labels.unique()
        for column in values
        if label
    }
    if not choices:
        return metric
    name = names.choose(metric, list(choices), log.source, "metric")
    label, column = choices[name]
    rows = log.frame[(labels == label).to_numpy(bool)]
    log.frame = rows.drop(columns=[*keys, column]).assign(**{name: rows[column].array})
    return name


def _labels(log: Log, column: str) -> list[str]:
    return list(log.frame[column].astype("string").dropna().unique()[:1000])


def _is_split(log: Log, column: str) -> bool:
    return sum(names.plain(label) in names.SPLIT_VALUES for label in _labels(log, column)) > 1


def _is_tag(log: Log, column: str) -> bool:
    if names.plain(column) in names.WEAK_RUNS:
        return any(map(names.is_metric, _labels(log, column)))
    return not log.is_numeric(column)


def stack_columns(log: Log, metric: str | None, step: str | None) -> str | None:
    """A column for each run: those that match a pattern, Weights & Biases' `run - metric`, or all
    of them where none is named like a metric. Returns the metric's column, like `select_tag`."""
    if metric in log.columns or RUN in log.frame or names.among(log.columns, names.RUNS):
        return metric
    kept = [column for column in log.columns if names.is_bookkeeping(column) or column == step]
    free = [column for column in log.columns if column not in kept]
    runs, name = _run_columns(log, free, metric)
    if not runs:
        return metric
    sizes.check_table(log.source, len(log.frame) * len(runs), len(kept) + 2)
    steps = log.frame[kept]
    if not kept and free[0] not in runs.values() and _counts(log, free[0]):
        steps = steps.assign(step=log.numbers(free[0]))
    long = steps.iloc[np.tile(np.arange(len(log.frame)), len(runs))].copy()
    long[RUN] = np.repeat(np.array(list(runs), dtype=object), len(log.frame))
    long[name] = pd.concat([log.frame[column] for column in runs.values()]).array
    log.frame = long
    return name


def _run_columns(log: Log, free: list[str], metric: str | None) -> tuple[dict[str, str], str]:
    if metric is not None and "*" in metric:
        matches = [column for column in free if fnmatchcase(column.lower(), metric.lower())]
        if not matches:
            raise DaboError(f"{log.source} has no column like {metric!r}: {names.listed(free)}")
        return dict(zip(matches, matches, strict=True)), metric.replace("*", "").strip() or "value"
    exported: dict[str, dict[str, str]] = defaultdict(dict)
    for column in free:
        run, dash, name = column.rpartition(" - ")
        if dash and not name.endswith(("__MIN", "__MAX")) and not names.is_bookkeeping(name):
            exported[name][run] = column
    if exported:
        name = names.choose(metric, list(exported), log.source, "metric")
        return exported[name], name
    if metric is not None or any(map(names.is_metric, free)):
        return {}, ""
    curves, steps = list(filter(log.is_numeric, free)), names.among(log.columns, names.STEPS)
    if log.frame[steps[0]].dropna().duplicated().any() if steps else curves != free:
        return {}, ""
    if free and not steps and _counts(log, free[0]):
        curves = free[1:]
    # A column that never changes is a hyperparameter beside a metric of unknown name.
    curves = [column for column in curves if not _is_constant(log, column)]
    if len(curves) < 2:
        return {}, ""
    log.notes.append("Each column is read as a run. To read only one, name it with --metric.")
    return dict(zip(curves, curves, strict=True)), "value"


def _counts(log: Log, column: str) -> bool:
    """Whether it rises by a fixed whole number, as a step under any name does."""
    steps = log.numbers(column)
    gaps = np.unique(np.diff(steps)) if np.isfinite(steps).all() else steps[:0]
    return bool(len(gaps) == 1 and gaps[0] >= 1 and gaps[0] % 1 == 0)


def _is_constant(log: Log, column: str) -> bool:
    return len(log.frame) > 1 and len(set(log.numbers(column).tolist())) == 1
