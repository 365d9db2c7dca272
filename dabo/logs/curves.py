"""Splits a long table into runs."""

from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dabo.errors import DaboError
from dabo.logs import cells, names, roles, settings, sizes
from dabo.logs.log import RUN, Log, Stated
from dabo.logs.metrics import is_metric
from dabo.logs.roles import RESET, ROW
from dabo.logs.runs import Run

_ECHO = 0.02
_MOST_OTHERS = 8


def split_runs(
    log: Log, metric: str | None, step: str | None, run: str | None
) -> tuple[list[Run], str, str]:
    """The runs, and the names of the metric and step columns that were read."""
    keys = roles.run_columns(log, run, metric, step)
    _fill_down(log, keys)
    ids = roles.group_ids(log, [key for key in keys if key in log.frame])
    metric = roles.metric_column(log, metric, [*keys, step or ""], ids)
    step = roles.step_column(log, step, metric, ids)
    steps, values = _steps_and_values(log, step, metric, ids)
    if RESET in keys and RESET not in log.frame:
        back = pd.Series(steps).groupby(ids).ffill().groupby(ids).diff() < 0
        log.frame[RESET] = back.groupby(ids).cumsum().to_numpy()
        ids = roles.group_ids(log, keys)
    sizes.check(log.source, runs=int(ids.max()) + 1)
    reports = pd.DataFrame({"run": ids, "step": steps, "value": values})
    if (reports := reports[np.isfinite(steps)].dropna()).empty:
        raise DaboError(f"{log.source} has no row with both {step!r} and {metric!r}")
    if not log.exact and not names.among(keys, names.RUNS):
        _refuse_unnamed_runs(log, reports, step)
    rows = _latest(log, reports, step)
    rows = rows[~_after_training(log, rows, ids)]

    usable, labels = np.isfinite(steps), _labels(log, keys, ids)
    naming = names.among(keys, [*names.RUNS, "id", "name", "number", RESET])
    configs = settings.configs(log, ids, usable, [metric, step, *naming])
    states = [log.frame[c].groupby(ids).last().tolist() for c in log.named("status", "state")]
    (clock, began), first = settings.clock(log, ids, steps), steps[usable].min()
    values = _finite(values)
    runs, rates = [], settings.rates(log, ids)
    tracked = [name for name in log.declared.metrics if name != metric and name in log.frame]
    further = (name for name in log.columns if name not in (metric, step) and is_metric(name))
    tracked += islice(filter(log.is_numeric, further), _MOST_OTHERS)
    others = {name: _finite(log.numbers(name)) for name in tracked}
    groups = np.split(rows, np.flatnonzero(np.diff(ids[rows])) + 1)
    indices = [ids[own[0]] for own in groups]
    stated = [log.stated.get(labels[index], Stated({})) for index in indices]
    stated = [
        s._replace(config=configs[i] | s.config) for s, i in zip(stated, indices, strict=True)
    ]
    ends = settings.planned(log, stated, [steps[own] for own in groups], step, first)
    for own, (config, status, _, reason), end in zip(groups, stated, ends, strict=True):
        name, index = labels[ids[own[0]]], ids[own[0]]
        status = status or (names.status(states[0][index]) if states else None)
        seconds = settings.seconds(clock[own], began)
        rate = None if rates is None else rates.loc[index]
        drop = end is not None and settings.decay_is_ahead(config, rate)
        curve, beside = (steps[own], values[own]), {key: row[own] for key, row in others.items()}
        runs.append(Run(name, config, *curve, seconds, status, end, reason, drop, beside))
    # Of the runs with no report, those that failed are kept: they would fail again.
    heard = {run.name for run in runs}
    for name, (config, status, *_) in log.stated.items():
        if name not in heard and status == "failed":
            runs.append(Run(name, config, np.zeros(0), np.zeros(0), None, status))
    if (silent := max(len(log.stated), len(np.unique(ids[usable]))) - len(runs)) > 0:
        log.notes.append(f"Runs that never reported {metric!r} were left out: {silent:,}.")
    if len({name.casefold() for name in heard}) < len(heard):
        log.notes.append("Names that differ only in letter case count as separate runs.")
    return runs, metric, step


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.nan)


def _fill_down(log: Log, keys: list[str]) -> None:
    """A spreadsheet often names a run only on its first row."""
    for key in names.among(keys, names.RUNS):
        blank = log.frame[key].isna().to_numpy()
        if blank.mean() >= 0.5:
            log.frame[key] = log.frame[key].ffill()
        elif blank.any():
            line, log.frame = log.frame.index[blank][0], log.frame[~blank]
            log.notes.append(f"Rows with no {key!r} were left out, from {log.place} {line}.")


def _steps_and_values(log: Log, step: str, metric: str, ids: np.ndarray) -> tuple[Any, Any]:
    """A row with a number in one of the two and text in the other is a mistake."""
    values, wordy = cells.numbers(log.frame[metric], log.decimal)
    counted = pd.Series(~np.isnan(values)).groupby(ids).cumsum()
    steps, wrong = cells.numbers(log.frame.get(step, counted), log.decimal)
    for column, bad in {step: wrong & ~np.isnan(values), metric: wordy & ~np.isnan(steps)}.items():
        if bad.any():
            cell = str(log.frame[column].iloc[bad.argmax()])[:40]
            advice = "Write a plain number such as 1234.5, or leave it empty"
            raise log.error(bad.argmax(), f": {column!r} holds {cell!r}. {advice}")
    if lost := int((~np.isfinite(steps) & ~np.isnan(values)).sum()):
        log.notes.append(f"Rows with no {step!r} were left out: {lost:,}.")
    return steps, values


def _refuse_unnamed_runs(log: Log, reports: pd.DataFrame, step: str) -> None:
    """Steps may go back where a run resumes, or where the rows are merely out of order."""
    falls = reports.groupby("run").step.diff() < 0
    if len(reports) < 3 * (falls.sum() + reports.run.nunique()):
        return  # Stretches this short are no runs: the rows are shuffled, or sorted otherwise.
    for _, own in reports[falls.groupby(reports.run).transform("any")].groupby("run"):
        ordered = own.sort_values("step", kind="stable").drop_duplicates("step")
        anew = (own.step == ordered.step.iloc[0]) & (own.value != ordered.value.iloc[0])
        # Sorted, the rows of two runs are spaced unevenly, or zigzag between them.
        gaps, zigzag = np.diff(ordered.step)[1:-1], ordered.value.diff().abs().sum()
        in_turn = np.allclose(gaps, gaps[:1], 0.05) and zigzag <= own.value.diff().abs().sum()
        unclear = own.step[falls & (anew | ~own.step.duplicated() & (not in_turn))]
        if len(unclear):
            raise _question(log, unclear.index[0], f"goes back to {step} {unclear.iloc[0]:g}")


def _latest(log: Log, reports: pd.DataFrame, step: str) -> np.ndarray:
    """The rows that count, by run and step. Of a step that was logged twice, the later one."""
    distinct = reports.drop_duplicates(keep="last")
    again = distinct.step[distinct.duplicated(["run", "step"])]
    is_named = log.stated and RUN in log.frame
    if len(again) > 0.3 * len(reports) and not is_named and not _only_echoes(distinct):
        raise _question(log, again.index[0], f"repeats {step} {again.iloc[0]:g}, as many do")
    if len(again):
        log.notes.append(f"Steps logged twice, of which the later counts: {len(again):,}.")
    return distinct.index.to_series().groupby([distinct.run, distinct.step]).last().to_numpy()


def _only_echoes(reports: pd.DataFrame) -> bool:
    """Whether rows of one step differ far less than steps do, as when two ranks write them."""
    steps = reports[np.isfinite(reports.value)].groupby(["run", "step"]).value
    moves = steps.last().groupby("run").diff().abs().mean()
    return bool((steps.max() - steps.min()).mean() <= _ECHO * moves)


def _after_training(log: Log, rows: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Which `rows` are a run's closing evaluation: Lightning gives it an epoch of one step."""
    columns = [
        *log.named("epoch")[:1],
        *log.named("step", "global_step", "trainer_global_step")[-1:],
    ]
    if len(columns) < 2:
        return np.zeros(len(rows), bool)
    runs = ids[rows]
    epochs, steps = (pd.Series(log.numbers(c)[rows]).groupby(runs).diff() for c in columns)
    is_last = np.append(np.diff(runs) != 0, True)
    usual = steps.where(~is_last & (epochs > 0)).groupby(runs).transform("min")
    closing = (is_last & (epochs == 1) & (steps <= 1) & (usual > 1)).to_numpy()
    if closing.any():
        log.notes.append(f"Evaluations after training were left out: {closing.sum():,}.")
    return closing


def _question(log: Log, row: int, fault: str) -> DaboError:
    return log.error(
        row,
        f" {fault}. If these are several runs, name the columns that tell them apart with --run "
        f"A,B, or begin one wherever the step goes back with --run {RESET}. If it is one run, name "
        f"a finer step with --step ('{ROW}' counts rows). It has {names.listed(log.columns)}",
    )


def _labels(log: Log, keys: list[str], ids: np.ndarray) -> list[str]:
    def part(key: str, cell: Any) -> str:
        text = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
        return text if key in bare else f"{key}={text}"

    bare = [RUN, *names.among(keys, names.RUNS + names.WEAK_RUNS)]
    firsts = log.frame[keys].iloc[np.unique(ids, return_index=True)[1]].itertuples(index=False)
    return [" ".join(map(part, keys, row)) for row in firsts] if keys else [Path(log.source).stem]
