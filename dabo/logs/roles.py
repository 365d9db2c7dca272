"""Which columns of a long table name the run, count the steps and hold the metric."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from dabo.errors import DaboError
from dabo.logs import names, progress
from dabo.logs.log import RUN, Log
from dabo.logs.metrics import is_metric

ROW = "row"
"""As the step: count each run's rows."""
RESET = "reset"
"""As the run: a new one begins wherever the step goes back."""
_MOVES = 0.45
"""The share of reports at which a step must move: every other one, where two ranks write them."""


def run_columns(log: Log, wanted: str | None, metric: str | None, step: str | None) -> list[str]:
    """The columns whose values together tell runs apart; none if the table is one run."""
    keys = [RUN] if RUN in log.frame else []
    if wanted is not None:
        parts = [wanted] if wanted in log.columns else wanted.split(",")
        return keys + [names.choose(p, [*log.columns, RESET], log.source, "run") for p in parts]
    if log.exact:
        return keys
    steps = [step] if step in log.columns else log.named(*names.STEPS)
    counts = _counts(log, log.named(*names.RUNS)) or {
        name: count
        for name, count in _counts(log, log.named(*names.WEAK_RUNS)).items()
        # A new `id` or `name` in every row numbers the rows, or names their checkpoints.
        if count < len(log.frame) or _repeats(log, steps)
    }
    keys += [c for c in counts if not keys or varies_within(log.frame[c], group_ids(log, keys))][:1]
    ids = group_ids(log, keys)
    if step is None and not any(varies_within(log.frame[column], ids) for column in steps):
        steps = progress.counters(log, ids, [metric, *keys])[:1] or steps
    if not steps or not _repeats(log, keys + steps):
        return keys
    seeded = keys + log.named("seed", "fold", "repeat", "repetition")
    if not _repeats(log, seeded + steps):
        return seeded
    is_named = RUN in keys or names.among(keys, names.RUNS)
    return keys if is_named else keys + _settings(log, keys, steps, metric)


def _settings(log: Log, keys: list[str], steps: list[str], metric: str | None) -> list[str]:
    """With no column of names, a run is the rows that share their hyperparameters.

    Some step has all of their values side by side, while those of a schedule follow each other.
    """
    results = [c for c in log.columns if is_metric(c) or c == metric]

    def clash(columns: list[str]) -> bool:
        """Two rows of one step may also be one run's, each with other metrics."""
        return any(_repeats(log, columns + steps, log.frame[c].notna()) for c in results or steps)

    free = [c for c in log.columns if c not in keys + steps + results and names.may_be_setting(c)]
    times, found = pd.Series(log.numbers(steps[0])).dropna(), list[str]()
    for column, count in _counts(log, free).items():
        ids = pd.Series(group_ids(log, [*keys, *found, column]))[times.index]
        if count > 1 and ids.groupby(times).nunique().max() == ids.nunique():
            found.append(column)
    return [c for c in free if c in found] if clash(keys) and not clash(keys + found) else []


def _counts(log: Log, columns: list[str]) -> dict[str, int]:
    """How many values each column has, if it has any, most first."""
    return dict((+Counter({c: hashable(log.frame[c]).nunique() for c in columns})).most_common())


def hashable(column: pd.Series) -> pd.Series:
    """Cells that compare as a person would: JSON's lists and dicts as text, and text stripped."""
    cells = column.map(str, na_action="ignore") if column.dtype == object else column
    return cells.str.strip() if isinstance(cells.dtype, pd.StringDtype) else cells


def group_ids(log: Log, columns: list[str]) -> np.ndarray:
    """A number for each row, equal where all of `columns` are, in order of first appearance."""
    ids = np.zeros(len(log.frame), dtype=np.int64)
    for column in columns:
        codes = pd.factorize(hashable(log.frame[column]), use_na_sentinel=False)[0]
        ids = pd.factorize(ids * (codes.max() + 1) + codes)[0]
    return ids


def _repeats(log: Log, columns: list[str], rows: Any = slice(None)) -> bool:
    return bool(pd.Series(group_ids(log, columns)[rows]).duplicated().mean() > 0.1)


def varies_within(column: pd.Series, ids: np.ndarray) -> bool:
    return bool(hashable(column).groupby(ids).nunique().gt(1).any())


def metric_column(log: Log, wanted: str | None, taken: list[str], ids: np.ndarray) -> str:
    if wanted in log.columns and not isinstance(log.frame[wanted].iloc[0], list):
        return str(wanted)
    free = [column for column in log.columns if column not in taken]
    numeric = [c for c in free if not names.is_bookkeeping(c) and log.is_numeric(c)]
    if wanted is not None and numeric:
        return names.choose(wanted, numeric, log.source, "metric")
    moving = [column for column in numeric if names.plain(column) not in names.LEARNING_RATES]
    moving = [column for column in moving if varies_within(log.frame[column], ids)]
    if len(likely := list(filter(is_metric, moving))) == 1:
        return likely[0]
    if not likely and len(moving) > 1:
        counters = progress.counters(log, ids)[:1]
        moving = [column for column in moving if column not in counters]
    moving.sort(key=lambda column: column not in likely)
    named = list(filter(is_metric, numeric)) or list(filter(is_metric, free))
    if not (choices := moving or named or numeric):
        raise DaboError(f"{log.source} has no column of values: only {names.listed(log.columns)}")
    return names.choose(None, choices, log.source, "metric")


def step_column(log: Log, wanted: str | None, metric: str, ids: np.ndarray) -> str:
    """Of several step columns, the first that tells the metric's reports apart.

    One whose planned length is in the log comes first, then a known name, one with a prefix, and
    last any other column that counts up.
    """
    if wanted is not None:
        return names.choose(wanted, [*log.columns, ROW], log.source, "step")
    logged = ~np.isnan(log.numbers(metric))

    def told_apart(column: str) -> int:
        pairs = pd.DataFrame({"run": ids, "step": log.numbers(column)})[logged]
        return len(pairs.dropna().drop_duplicates())

    def moves(column: str) -> float:
        gaps = pd.Series(log.numbers(column))[logged].groupby(ids[logged]).diff().dropna()
        return float(gaps.ne(0).mean())

    def has_length(column: str) -> bool:
        return bool(log.named(*names.lengths_in(column)))

    endings = {column.rpartition("/")[2]: column for column in reversed(log.columns)}
    columns = log.named(*names.STEPS) or [endings[e] for e in names.among(endings, names.STEPS)]
    counts = {column: told_apart(column) for column in columns if column != metric}
    if max(counts.values(), default=0) < logged.sum():
        is_counted = max(counts.values(), default=0) > len(np.unique(ids))
        for column in progress.counters(log, ids, [metric, *counts]):
            # Beside a known step, a bare counter may number the rows of several runs.
            if (progress.has_unit(column) or not is_counted) and moves(column) >= _MOVES:
                counts[column] = told_apart(column)
    best = max(counts, key=lambda column: (counts[column], has_length(column)), default=None)
    if best is not None and (counts[best] or names.plain(best) in ("step", "epoch")):
        if best not in columns:
            log.notes.append(f"{best!r} counts up, so it is taken for the step: see --step.")
        return best
    log.notes.append("No column looks like a step, so rows are counted. --step names one.")
    return ROW
