"""What a table says about each run beside its curve: hyperparameters, planned length and time."""

import json
import re
from contextlib import suppress
from typing import Any, TypeGuard

import numpy as np
import pandas as pd

from dabo._space.encoding import flatten
from dabo.logs import cells, names, progress, roles
from dabo.logs.log import RUN, Log, Stated
from dabo.logs.metrics import is_metric

_UNDECAYED = 0.7
"""Of its peak, the share from which a learning rate still has its decay ahead."""


def configs(log: Log, ids: np.ndarray, usable: np.ndarray, taken: list[str]) -> list[dict]:
    """Hyperparameters are the columns that stay the same within each run, other than results."""
    found: list[dict[str, Any]] = [{} for _ in range(ids.max() + 1)]
    ids = ids[usable]
    if RUN in log.frame and any(stated.config for stated in log.stated.values()):
        return found
    for name in log.columns:
        is_result = is_metric(name) and log.is_numeric(name)
        if name in taken or is_result or not names.may_be_setting(name):
            continue
        column = log.frame[name][usable]
        if not roles.varies_within(column, ids):
            settings = column.groupby(ids).first()
        elif names.plain(name) in names.LEARNING_RATES:
            settings = pd.Series(log.numbers(name)[usable]).groupby(ids).max()
        else:
            settings = {} if log.is_numeric(name) else _usual(column, ids)
        for index, cell in settings.items():
            found[index] |= _entries(name, cells.setting(cell, log.decimal))
    return found


def _usual(column: pd.Series, ids: np.ndarray) -> dict[int, Any]:
    """Each run's commonest text, if nearly every row has it: one stray spelling loses no column."""
    pairs = pd.DataFrame({"run": ids, "cell": roles.hashable(column).array}).value_counts()
    commonest = pairs[~pairs.index.get_level_values("run").duplicated()]
    return dict(commonest.index.tolist()) if commonest.sum() >= 0.9 * pairs.sum() else {}


def _entries(name: str, value: Any) -> dict[str, Any]:
    if name == "config" and isinstance(value, str):
        with suppress(ValueError):
            value = json.loads(value)
    if name == "config" and isinstance(value, dict):
        return {key: item for key, item in value.items() if item != cells.DIVERGED}
    return {} if value is None else {_key(name): value}


def _key(column: str) -> str:
    return re.sub(r"(?i)^(config|params|hparams|hp)[/._](?=.)", "", column)


def planned(
    log: Log, stated: list[Stated], curves: list[np.ndarray], step: str, first: float
) -> list[Any]:
    """The step at which each run is to end, or None. Ten epochs counted from 0 end at 9."""
    short = names.plain(step).rpartition("_")[2] == "epoch" and bool(first == 0)

    def by_name(run: Stated) -> Any:
        keys = names.among(map(str, run.config), names.lengths_in(step))
        length = run.config.get(keys[0]) if keys else None
        return run.planned.get(step, length - short if _is_length(length) else None)

    ends = list(map(by_name, stated))
    configs = [run.config for run in stated]
    columns = {_key(column) for column in log.columns}
    if not any(ends) and (found := progress.planned_end(configs, curves, step, columns)):
        lengths = (flatten(config).get(found.key) for config in configs)
        ends = [own - found.short if _is_length(own) else None for own in lengths]
        log.notes.append(f"{found.key!r} is taken for the planned end.")
    return [
        float(end) if _is_length(end) and steps[-1] <= end < np.inf else None
        for end, steps in zip(ends, curves, strict=True)
    ]


def _is_length(value: Any) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def rates(log: Log, ids: np.ndarray) -> pd.DataFrame | None:
    """For each run, its latest learning rate and its highest, where the log has them."""
    words = (
        column
        for column in log.columns
        if re.search(r"(^|_)(lr|learning_rate)(_|$)", names.plain(column))
    )
    column = next(words, None)
    return (
        None if column is None else pd.Series(log.numbers(column)).groupby(ids).agg(["last", "max"])
    )


def decay_is_ahead(config: dict, rate: pd.Series | None) -> bool:
    """For a run with a planned end: its rate is still high, or it has a schedule and logs none."""
    if rate is not None and rate["max"] > 0:
        return bool(rate["last"] >= _UNDECAYED * rate["max"])
    schedules = (value for key, value in config.items() if "schedul" in str(key).lower())
    return any(str(value).lower() not in ("none", "constant", "false", "") for value in schedules)


def clock(log: Log, ids: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, float]:
    """Seconds on each run's clock at each row, and what that clock showed as the run began."""
    for column in log.named(*names.STEP_SECONDS, *names.CLOCKS):
        seconds = np.nan_to_num(log.numbers(column), nan=np.nan, posinf=np.nan, neginf=np.nan)
        if np.isnan(seconds).all():
            continue
        if names.plain(column) in names.CLOCKS:
            return seconds, np.nan if names.plain(column) == "wall_time" else 0
        in_order = pd.Series(seconds).iloc[np.argsort(steps, kind="stable")]
        return in_order.groupby(pd.Series(ids)).cumsum().sort_index().to_numpy(), 0
    return np.full(len(ids), np.nan), 0


def seconds(clock: np.ndarray, began: float) -> np.ndarray | None:
    taken = clock - np.append(began, clock[:-1])
    if (known := taken > 0).any() and not known.all():
        taken[~known] = np.median(taken[known])
    return taken if known.any() else None
