"""Turns the other shapes that a table of curves takes into the long one: a row for each report."""

import re
from collections import defaultdict
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from dabo.errors import DaboError
from dabo.logs import cells, names, progress, roles, sizes
from dabo.logs.log import RUN, Log
from dabo.logs.metrics import is_metric


def make_long(
    log: Log, metric: str | None, step: str | None, run: str | None, study: str | None
) -> str | None:
    """Reshape the log. Returns the metric's column where that makes one, or else `metric`."""
    if len(log.frame):
        if not log.stated:
            _select_task(log, study)
        _unfold_rows(log, metric)
        metric = _select_tag(log, metric)
    if log.frame.empty:
        raise DaboError(f"{log.source} has no rows of data")
    has_runs = run or metric in log.columns or RUN in log.frame or log.named(*names.RUNS)
    return metric if has_runs else _stack_columns(log, metric, step)


def _select_task(log: Log, study: str | None) -> None:
    """Curves of different tasks do not compare, so keep one."""
    for column in log.named("task", "study", "study_name")[:1]:
        chosen = names.choose(study, list(log.text(column).unique()), log.source, "study")
        log.frame = log.frame[(log.text(column) == chosen).to_numpy(bool)].drop(columns=column)
    for column in log.named("mode"):
        if (modes := set(log.text(column).str.lower().unique()) - {""}) in ({"min"}, {"max"}):
            log.stored["mode"], log.frame = modes.pop(), log.frame.drop(columns=column)


def _unfold_rows(log: Log, metric: str | None) -> None:
    """A row for each run, with its curve in a list or in columns such as `epoch_1`, `epoch_2`."""
    lists = _list_columns(log, metric)
    by_step = {} if lists or log.named("step", "epoch") else _step_columns(log)
    if not lists and not by_step:
        return
    frame = log.frame.drop(columns=[name for name in log.named(*names.STEPS) if name not in lists])
    if RUN not in frame and not log.named(*names.RUNS, *names.WEAK_RUNS):
        frame[RUN] = [f"{log.place} {number}" for number in frame.index]
    if by_step:
        rest = frame.drop(columns=[name for own in by_step.values() for name in own.values()])
        sizes.check_table(log.source, len(frame) * len(by_step), len(rest.columns) + 2)
        parts = ({name: frame[c] for name, c in own.items()} for own in by_step.values())
        log.frame = pd.concat(rest.assign(step=s, **p) for s, p in zip(by_step, parts, strict=True))
        return
    curves = frame[lists].map(lambda cell: list(cell) if pd.api.types.is_list_like(cell) else [])
    lengths = curves.map(len).max(axis="columns").to_numpy()
    sizes.check_table(log.source, int(lengths.sum()), len(frame.columns))
    log.frame = frame.iloc[np.repeat(np.arange(len(frame)), lengths)].copy()
    for name in lists:
        padded = (
            own + [None] * (n - len(own)) for own, n in zip(curves[name], lengths, strict=True)
        )
        log.frame[name] = [cells.logged(value) for own in padded for value in own]
    if not names.among(lists, names.STEPS):
        log.frame["step"] = np.concatenate([np.arange(1, length + 1) for length in lengths])


def _list_columns(log: Log, metric: str | None) -> list[str]:
    """Those that hold whole curves. A list in one report, such as a score by class, is none."""
    lists = [
        name
        for name in log.columns
        if log.frame[name].dtype == object
        and (is_metric(name) or names.is_bookkeeping(name))
        and any(isinstance(cell, list | np.ndarray) for cell in log.frame[name][:100])
    ]
    if not lists or (metric in log.columns and metric not in lists):
        return []
    ids = roles.group_ids(log, [RUN] if RUN in log.frame else log.named(*names.RUNS, "name", "id"))
    counters = [c for c in log.named(*names.STEPS) if not (c in lists or names.may_be_setting(c))]
    return [] if any(roles.varies_within(log.frame[c], ids) for c in counters) else lists


def _step_columns(log: Log) -> dict[int, dict[str, str]]:
    """For each step, the column of each metric that has three or more."""
    found: dict[str, dict[int, str]] = defaultdict(dict)
    for column in log.columns:
        if parts := re.fullmatch(r"(.*?)_?(?<!\d)(\d{1,12})", names.plain(column)):
            name = "value" if parts[1] in ("", "e", "ep", "t", *names.STEPS) else parts[1]
            found[name][int(parts[2])] = column
    found = {name: own for name, own in found.items() if len(own) >= 3 and is_metric(name)}
    steps = sorted({step for own in found.values() for step in own})
    return {step: {name: own[step] for name, own in found.items() if step in own} for step in steps}


def _select_tag(log: Log, metric: str | None) -> str | None:
    """Where a column says which metric or split each row holds, keep the rows of one metric."""

    def labels(column: str) -> list[str]:
        return list(log.text(column).unique()[:1000])

    keys = log.named("split", "phase", "stage", "subset", "set", "mode")
    keys = [key for key in keys if len(names.among(labels(key), names.SPLITS)) > 1]
    values = log.named("value", "curve")[:1]
    tags = log.named("metric", "metric_name", "tag", "key", "variable")
    tags = [tag for tag in tags if not log.is_numeric(tag)]
    tags += [tag for tag in log.named("name") if any(map(is_metric, labels(tag)))]
    tags = tags[:1] if values else []
    if not (keys := keys + tags):
        return metric
    kinds = log.text(keys[0])
    for key in keys[1:]:
        kinds = kinds + "_" + log.text(key).array
    choices = {
        kind if tags else f"{kind}_{column}": (kind, column)
        for kind in filter(None, kinds.unique())
        for column in (values if tags else filter(is_metric, log.columns))
    }
    if choices:
        metric = names.choose(metric, list(choices), log.source, "metric")
        kind, column = choices[metric]
        rows = log.frame[(kinds == kind).to_numpy(bool)]
        log.frame = rows.drop(columns=[*keys, column]).assign(**{metric: rows[column].array})
    return metric


def _stack_columns(log: Log, metric: str | None, step: str | None) -> str | None:
    """A column for each run: those that match a pattern, Weights & Biases' `run - metric`, or all
    of them where none is named like a metric."""
    kept = [column for column in log.columns if names.is_bookkeeping(column) or column == step]
    free = [column for column in log.columns if column not in kept]
    exported: dict[str, dict[str, str]] = defaultdict(dict)
    for column in free:
        run, dash, name = column.rpartition(" - ")
        if dash and not name.endswith(("__MIN", "__MAX")) and not names.is_bookkeeping(name):
            exported[name][run] = column
    if metric is not None and "*" in metric:
        runs = {column: column for column in free if fnmatchcase(column.lower(), metric.lower())}
        if not runs:
            raise DaboError(f"{log.source} has no column like {metric!r}: {names.listed(free)}")
        name = metric.replace("*", "").strip() or "value"
    elif exported:
        runs = exported[name := names.choose(metric, list(exported), log.source, "metric")]
    elif metric is None and len(curves := _unnamed_curves(log, free)) > 1:
        log.notes.append("Each column is read as a run. To read only one, name it with --metric.")
        runs, name = dict(zip(curves, curves, strict=True)), "value"
    else:
        return metric
    sizes.check_table(log.source, len(log.frame) * len(runs), len(kept) + 2)
    rest = log.frame[kept]
    if not kept and free[0] not in runs.values() and _counts(log, free[0]):
        rest = rest.assign(step=log.numbers(free[0]))
    log.frame = pd.concat(rest.assign(**{RUN: run, name: log.frame[c]}) for run, c in runs.items())
    return name


def _unnamed_curves(log: Log, free: list[str]) -> list[str]:
    curves, steps = list(filter(log.is_numeric, free)), log.named(*names.STEPS)
    is_long = log.frame[steps[0]].dropna().duplicated().any() if steps else curves != free
    if is_long or any(map(is_metric, free)):
        return []
    curves = free[1:] if free and not steps and _counts(log, free[0]) else curves
    # A column that never changes is a hyperparameter beside a metric of unknown name.
    return [c for c in curves if len(log.frame) == 1 or len(set(log.numbers(c).tolist())) > 1]


def _counts(log: Log, column: str) -> bool:
    """Whether the first column of a wide table is its step, under any name."""
    steps = log.numbers(column)
    gaps = np.unique(np.diff(steps)) if np.isfinite(steps).all() else steps[:0]
    is_even = len(gaps) == 1 and gaps[0] >= 1 and gaps[0] % 1 == 0
    return is_even or column in progress.counters(log, np.zeros(len(steps), int), log.columns[1:])
