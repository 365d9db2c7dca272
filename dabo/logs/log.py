"""A source as one table, before it is known which column is what."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dabo.errors import DaboError
from dabo.logs import cells, names, sizes
from dabo.logs.runs import Declared, Status

RUN = "\0run"
"""The column of run names, where the source itself says which rows belong together."""

Records = Iterable[tuple[int, Mapping[str, Any]]]
"""Rows, each with its line number or step."""
Scalars = dict[str, list[tuple[int, float, float]]]
"""The step, value and Unix time of each of a tag's reports."""


class Stated(NamedTuple):
    """What a source says about one run, beside its reports."""

    config: dict[str, Any]
    status: Status | None = None
    planned: Mapping[str, float] = {}
    """The last step that it is to reach, by the name of the step column."""
    reason: str = ""


@dataclass
class Log:
    source: str
    frame: pd.DataFrame
    """Its index is each row's number in the file, which counts in `place`s."""
    place: str = "line"
    decimal: str | None = "."
    stated: dict[str, Stated] = field(default_factory=dict)
    stored: dict[str, str] = field(default_factory=dict)
    """The metric, mode and step that the source itself names."""
    declared: Declared = field(default_factory=Declared)
    notes: list[str] = field(default_factory=list)
    exact: bool = False
    """The format's own rules have told its runs apart."""

    @classmethod
    def of(cls, source: object, runs: Iterable[tuple[str, Stated, Records]], **rest: Any) -> "Log":
        """The log of a framework, from each run's name and reports."""
        log = cls(str(source), pd.DataFrame(), exact=True, **rest)

        def rows() -> Records:
            for name, stated, records in runs:
                log.stated[name] = stated
                yield from ((number, {**record, RUN: name}) for number, record in records)

        log.frame = frame_of(rows(), source)
        return log

    @property
    def columns(self) -> list[str]:
        return [column for column in self.frame.columns if column != RUN]

    def named(self, *known: str) -> list[str]:
        return names.among(self.columns, known)

    def numbers(self, column: str) -> np.ndarray:
        """NaN where a cell is empty or holds no number."""
        return cells.numbers(self.frame[column], self.decimal)[0]

    def text(self, column: str) -> pd.Series:
        return self.frame[column].astype("string").fillna("").str.strip()

    def is_numeric(self, column: str) -> bool:
        """Whether most filled cells hold numbers, going by a sample of them."""
        filled = self.frame[column].dropna()
        values, other = cells.numbers(filled.iloc[:: 1 + len(filled) // 500], self.decimal or ",")
        return bool((~np.isnan(values)).sum() > other.sum())

    def error(self, position: int, problem: str) -> DaboError:
        row = self.frame.iloc[position]
        run = f" of {row[RUN]!r}" if self.stated and RUN in row else ""
        return DaboError(f"{self.source}, {self.place} {row.name}{run}{problem}")


def frame_of(records: Records, source: object) -> pd.DataFrame:
    """A table of records. Nested keys become `a/b`; a `config` stays whole."""
    numbers, rows = [], []
    columns: dict[str, Any] = {}
    for number, record in records:
        numbers.append(number)
        rows.append(_flatten(record, "", {}))
        known = len(columns)
        columns |= rows[-1]
        if len(columns) > known or len(rows) % 10_000 == 0:
            sizes.check_table(source, len(rows), len(columns))
    return pd.DataFrame(rows, index=numbers, columns=list(columns))


def _flatten(record: Mapping[str, Any], prefix: str, row: dict[str, Any]) -> dict[str, Any]:
    for key, value in record.items():
        if type(value) is dict and (prefix or key != "config"):
            _flatten(value, f"{prefix}{key}/", row)
        else:
            row[prefix + key] = value
    return row


def by_step(scalars: Scalars) -> Records:
    rows: dict[int, dict[str, float]] = {}
    for tag, reports in scalars.items():
        stepless = not any(step for step, _, _ in reports)  # Loggers write 0 for a missing step.
        for count, (step, value, time) in enumerate(reports):
            step = count if stepless else step
            row = rows.setdefault(step, {"step": step, "wall_time": time})
            row |= {tag: cells.logged(value), "wall_time": max(row["wall_time"], time)}
    return sorted(rows.items())
