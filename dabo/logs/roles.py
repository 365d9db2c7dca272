"""Which columns of a long table name the run, count the steps and hold the metric."""

import numpy as np
import pandas as pd

from dabo.errors import DaboError
from dabo.logs import names
from dabo.logs.log import RUN, Log

ROW = "row"
"""As the step: count each run's rows."""


def run_columns(log: Log, wanted: str | None, metric: str | None, step: str | None) -> list[str]:
    """The columns whose values together tell runs apart; none if the table is one run."""
    given = [RUN] if RUN in log.frame else []
    if wanted is not None:
        parts = [wanted] if wanted in log.columns else wanted.split(",")
        return given + [names.find(part, log.columns, log.source, "run") for part in parts]
    steps = [step] if step in log.columns else names.among(log.columns, names.STEPS)
    filled = [column for column in log.columns if log.frame[column].notna().any()]
    named = names.among(filled, names.RUNS) or names.among(filled, names.WEAK_RUNS)
    if given:
        ids = group_ids(log, given)
        named = [column for column in named if varies_within(log.frame[column], ids)]
    chosen = given + sorted(named, key=lambda column: -count_values(log.frame[column]))[:1]
    if log.place == "step" or not steps or not _repeats(log, chosen + steps):
        return chosen
    seeded = chosen + names.among(log.columns, names.REPEATS)
    if not _repeats(log, seeded + steps):
        return seeded
    # With no column of names, a run is the rows that share their hyperparameters.
    settings = [
        column
        for column in log.columns
        if column not in (*chosen, *steps, metric)
        and not (names.is_bookkeeping(column) or names.is_metric(column))
        and 1 < count_values(log.frame[column]) <= len(log.frame) / 2
        and log.frame[column].notna().mean() > 0.1
    ]
    strong = given or names.among(chosen, names.RUNS)
    return chosen if strong or _repeats(log, chosen + settings + steps) else chosen + settings


def hashable(column: pd.Series) -> pd.Series:
    """JSON's lists and dicts as text, so that they can be compared."""
    return column.map(str, na_action="ignore") if column.dtype == object else column


def count_values(column: pd.Series) -> int:
    return hashable(column).nunique()


def group_ids(log: Log, columns: list[str]) -> np.ndarray:
    """A number for each row, equal where all of `columns` are, in order of first appearance."""
    ids = np.zeros(len(log.frame), dtype=np.int64)
    for column in columns:
        cells = hashable(log.frame[column])
        if isinstance(cells.dtype, pd.StringDtype):
            cells = cells.str.strip()
        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        ids = pd.factorize(ids * len(distinct) + codes)[0]
    return ids


def _repeats(log: Log, columns: list[str]) -> bool:
    return bool(group_ids(log, columns).max() + 1 < 0.9 * len(log.frame))


def varies_within(column: pd.Series, ids: np.ndarray) -> bool:
    codes = pd.factorize(hashable(column))[0]
    codes, ids = codes[codes >= 0], ids[codes >= 0]
    one_of_each = np.zeros(ids.max(initial=0) + 1, dtype=codes.dtype)
    one_of_each[ids] = codes
    return bool((one_of_each[ids] != codes).any())


def metric_column(log: Log, wanted: str | None, taken: list[str], ids: np.ndarray) -> str:
    if wanted in log.columns:
        return str(wanted)
    free = [column for column in log.columns if column not in taken]
    numeric = [c for c in free if not names.is_bookkeeping(c) and log.is_numeric(c)]
    if wanted is not None and numeric:
        return names.find(wanted, numeric, log.source, "metric")
    named = [column for column in free if names.is_metric(column)]
    moving = [column for column in numeric if varies_within(log.frame[column], ids)]
    moving = [column for column in moving if names.plain(column) not in names.LEARNING_RATES]
    likely = [column for column in moving if column in named]
    if len(likely) == 1:
        return likely[0]
    choices = sorted(moving, key=lambda column: column not in named)
    choices = choices or [c for c in numeric if c in named] or named or numeric
    if not choices:
        raise DaboError(f"{log.source} has no column of values: only {names.listed(log.columns)}")
    return names.choose(None, choices, log.source, "metric")


def step_column(
    log: Log, wanted: str | None, metric: str, ids: np.ndarray, logged: np.ndarray
) -> str:
    """Of several step columns, the first that tells the metric's reports apart."""
    if wanted is not None:
        return names.find(wanted, [*log.columns, ROW], log.source, "step")
    candidates = [column for column in names.among(log.columns, names.STEPS) if column != metric]

    def told_apart(column: str) -> int:
        pairs = pd.DataFrame({"run": ids, "step": log.numbers(column)})[logged]
        return len(pairs.dropna().drop_duplicates())

    counts = {column: told_apart(column) for column in candidates}
    best = max(counts, key=counts.__getitem__, default=None)
    if best is not None and (counts[best] or names.plain(best) in ("step", "epoch")):
        return best
    log.notes.append("No column is named like a step, so rows are counted. --step names one.")
    return ROW
