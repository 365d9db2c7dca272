"""Splits a long table into runs."""

import json
import re
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dabo.errors import DaboError
from dabo.logs import cells, names, roles, sizes
from dabo.logs.log import RUN, Log
from dabo.logs.runs import Run, Status

_CONFIG_PREFIX = re.compile(r"(config|params|hparams|hp)[/._](?=.)", re.IGNORECASE)
_MOST_REPEATED = 0.3


def split_runs(
    log: Log, metric: str | None, step: str | None, run: str | None
) -> tuple[list[Run], str, str]:
    """The runs, and the names of the metric and step columns that were read."""
    keys = roles.run_columns(log, run, metric, step)
    _fill_down(log, keys)
    ids = roles.group_ids(log, keys)
    sizes.check(log.source, runs=int(ids.max()) + 1)
    metric = roles.metric_column(log, metric, [*keys, step or ""], ids)
    values, other = cells.numbers(log.frame[metric], log.decimal)
    step = roles.step_column(log, step, metric, ids, ~np.isnan(values))
    steps = _steps(log, step, metric, ids, values, other)
    rows = _reports(log, ids, steps, values, step, metric)

    usable = np.isfinite(steps)
    labels = _labels(log, keys, ids)
    configs = _configs(log, ids, usable, [metric, step, *_naming(keys)])
    statuses, clock = _statuses(log, ids), _clock(log, ids, steps)
    values = np.where(np.isfinite(values), values, np.nan)
    runs = []
    for start, end in pairwise([0, *np.flatnonzero(np.diff(ids[rows])) + 1, len(rows)]):
        own = rows[start:end]
        index = ids[own[0]]
        name = labels[index]
        config = configs[index] | log.configs.get(name, {})
        seconds = None if clock is None else _seconds(clock[0][own], clock[1])
        status = log.statuses.get(name, statuses.get(index))
        runs.append(Run(name, config, steps[own], values[own], seconds, status))
    runs += _failed_at_once(log, runs)
    if (silent := max(len(log.configs), len(np.unique(ids[usable]))) - len(runs)) > 0:
        log.notes.append(f"Runs that never reported {metric!r} were left out: {silent:,}.")
    if len({run.name.casefold() for run in runs}) < len({run.name for run in runs}):
        log.notes.append("Names that differ only in letter case count as separate runs.")
    return runs, metric, step


def _fill_down(log: Log, keys: list[str]) -> None:
    """A spreadsheet often names a run only on its first row."""
    for key in names.among(keys, names.RUNS):
        blank = log.frame[key].isna()
        if blank.mean() >= 0.5:
            log.frame[key] = log.frame[key].ffill()
        elif blank.any():
            line = log.frame.index[blank.to_numpy()][0]
            log.notes.append(f"Rows with no {key!r} were left out, from {log.place} {line}.")
            log.frame = log.frame[~blank.to_numpy()]


def _steps(
    log: Log, step: str, metric: str, ids: np.ndarray, values: np.ndarray, other: np.ndarray
) -> np.ndarray:
    """Each row's step. A row with a number in only one of step and metric is a mistake."""
    if step in log.columns:
        steps, wordy = cells.numbers(log.frame[step], log.decimal)
        if (wordy := wordy & ~np.isnan(values)).any():
            raise log.not_a_number(step, int(wordy.argmax()))
        other = other & ~np.isnan(steps)
    else:
        steps = pd.Series(~np.isnan(values)).groupby(ids).cumsum().to_numpy(float)
    if other.any():
        raise log.not_a_number(metric, int(other.argmax()))
    if lost := int((~np.isfinite(steps) & ~np.isnan(values)).sum()):
        log.notes.append(f"Rows with no {step!r} were left out: {lost:,}.")
    return steps


def _reports(
    log: Log, ids: np.ndarray, steps: np.ndarray, values: np.ndarray, step: str, metric: str
) -> np.ndarray:
    """The rows that count, by run and step. Of a step that was logged twice, the later one."""
    rows = np.flatnonzero(np.isfinite(steps) & ~np.isnan(values))
    if not len(rows):
        raise DaboError(f"{log.source} has no row with both {step!r} and {metric!r}")
    rows = rows[np.lexsort((steps[rows], ids[rows]))]
    again = (np.diff(ids[rows]) == 0) & (np.diff(steps[rows]) == 0)
    differing = again & (values[rows][1:] != values[rows][:-1])
    if differing.sum() > _MOST_REPEATED * len(rows) and not log.configs:
        row = rows[1:][differing][0]
        raise DaboError(
            f"{log.source}, {log.place} {log.frame.index[row]} repeats {step} {steps[row]:g}, as "
            "many others do. Name the columns that tell runs apart with --run A,B, or a finer step "
            f"with --step ('{roles.ROW}' counts rows). It has {names.listed(log.columns)}"
        )
    if differing.any():
        log.notes.append(f"Steps logged twice, of which the later counts: {differing.sum():,}.")
    return rows[np.append(~again, True)]


def _naming(keys: list[str]) -> list[str]:
    return names.among(keys, [*names.RUNS, "id", "name", "number"])


def _labels(log: Log, keys: list[str], ids: np.ndarray) -> list[str]:
    firsts = log.frame[keys].iloc[np.unique(ids, return_index=True)[1]]
    if not keys:
        return [Path(log.source).stem]

    def part(key: str, cell: Any) -> str:
        text = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
        return text if key in bare else f"{key}={text}"

    bare = [RUN, *names.among(keys, names.RUNS + names.WEAK_RUNS)]
    return [" ".join(map(part, keys, row)) for row in firsts.itertuples(index=False)]


def _configs(
    log: Log, ids: np.ndarray, usable: np.ndarray, taken: list[str]
) -> list[dict[str, Any]]:
    """Hyperparameters are the columns that stay the same within each run, other than results."""
    configs: list[dict[str, Any]] = [{} for _ in range(ids.max() + 1)]
    if any(log.configs.values()):
        return configs
    ids = ids[usable]
    for name in log.columns:
        is_result = names.is_metric(name) and log.is_numeric(name)
        if name in taken or is_result or not names.may_be_setting(name):
            continue
        column = log.frame[name][usable]
        if not roles.varies_within(column, ids):
            settings = column.groupby(ids).first()
        elif names.plain(name) in names.LEARNING_RATES:
            settings = pd.Series(log.numbers(name)[usable]).groupby(ids).max()
        elif log.is_numeric(name) or (settings := _usual(column, ids)) is None:
            continue
        for index, cell in settings.items():
            configs[index] |= _entries(name, cells.setting(cell, log.decimal))
    return configs


def _usual(column: pd.Series, ids: np.ndarray) -> pd.Series | None:
    """Each run's commonest text, if nearly every row has it: one stray spelling loses no column."""
    pairs = pd.DataFrame({"run": ids, "cell": roles.hashable(column).array}).value_counts()
    commonest = pairs[~pairs.index.get_level_values("run").duplicated()]
    if commonest.sum() < 0.9 * pairs.sum():
        return None
    return pd.Series(dict(commonest.index.tolist()))


def _entries(name: str, value: Any) -> dict[str, Any]:
    if name == "config" and isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError):
            value = json.loads(value)
    if name == "config" and isinstance(value, dict):
        return {key: item for key, item in value.items() if item != cells.DIVERGED}
    prefix = _CONFIG_PREFIX.match(name)
    return {} if value is None else {name[prefix.end() if prefix else 0 :]: value}


def _statuses(log: Log, ids: np.ndarray) -> dict[int, Status | None]:
    for column in names.among(log.columns, names.STATUS_COLUMNS):
        last = log.frame[column].groupby(ids).last()
        return {index: names.STATUSES.get(names.plain(str(cell))) for index, cell in last.items()}
    return {}


def _clock(log: Log, ids: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, bool] | None:
    """Seconds on each run's clock at each row, and whether that clock started with the run."""
    for column in names.among(log.columns, names.STEP_SECONDS + names.CLOCKS):
        seconds = log.numbers(column)
        if not np.isfinite(seconds).any():
            continue
        if names.plain(column) in names.CLOCKS:
            return seconds, names.plain(column) != "wall_time"
        order = np.argsort(steps, kind="stable")
        totals = pd.Series(seconds).iloc[order].groupby(ids[order]).cumsum()
        return totals.sort_index().to_numpy(), True
    return None


def _seconds(clock: np.ndarray, from_zero: bool) -> np.ndarray | None:
    with np.errstate(invalid="ignore"):
        seconds = np.diff(clock, prepend=0 if from_zero else np.nan)
    known = np.isfinite(seconds) & (seconds > 0)
    return np.where(known, seconds, np.median(seconds[known])) if known.any() else None


def _failed_at_once(log: Log, runs: list[Run]) -> list[Run]:
    """Of the runs with no report, those that failed are kept: they would fail again."""
    heard, nothing = {run.name for run in runs}, np.zeros(0)
    return [
        Run(name, config, nothing, nothing, None, "failed")
        for name, config in log.configs.items()
        if name not in heard and log.statuses.get(name) == "failed"
    ]
