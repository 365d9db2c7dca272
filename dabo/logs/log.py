"""A source as one table, before it is known which column is what."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from dabo.errors import DaboError
from dabo.logs import cells, sizes
from dabo.logs.runs import Status

RUN = "\0run"
"""The column of run names, where the source itself says which rows belong together."""
_SAMPLE = 500


@dataclass
class Log:
    source: str
    frame: pd.DataFrame
    """Its index is each row's line or row number in the file."""
    decimal: str | None = "."
    place: str = "line"
    configs: dict[str, dict[str, Any]] = field(default_factory=dict)
    statuses: dict[str, Status] = field(default_factory=dict)
    stored: dict[str, str] = field(default_factory=dict)
    """The metric, mode and step that the source itself names."""
    notes: list[str] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        return [column for column in self.frame.columns if column != RUN]

    def numbers(self, column: str) -> np.ndarray:
        """NaN where a cell is empty or holds no number."""
        return cells.numbers(self.frame[column], self.decimal)[0]

    def is_numeric(self, column: str) -> bool:
        """Whether most filled cells hold numbers, going by a sample of them."""
        filled = self.frame[column].dropna()
        sample = filled.iloc[:: 1 + len(filled) // _SAMPLE]
        values, other = cells.numbers(sample, self.decimal or ",")
        return bool((~np.isnan(values)).sum() > other.sum())

    def not_a_number(self, column: str, position: int) -> DaboError:
        row = self.frame.iloc[position]
        run = f" of {row[RUN]!r}" if self.configs else ""
        return DaboError(
            f"{self.source}, {self.place} {row.name}{run}: {column!r} holds "
            f"{str(row[column])[:40]!r}. Write a plain number such as 1234.5, or leave it empty"
        )


def frame_of(records: Iterable[tuple[int, Mapping[str, Any]]], source: object) -> pd.DataFrame:
    """A table of numbered records. Nested keys become `a/b`; a `config` stays whole."""
    numbers, rows = [], []
    columns: dict[str, Any] = {}
    for number, record in records:
        row: dict[str, Any] = {}
        _flatten(record, "", row)
        numbers.append(number)
        rows.append(row)
        known = len(columns)
        columns |= row
        if len(columns) > known or len(rows) % 10_000 == 0:
            sizes.check_table(source, len(rows), len(columns))
    return pd.DataFrame(rows, index=numbers, columns=list(columns))


def _flatten(record: Mapping[str, Any], prefix: str, row: dict[str, Any]) -> None:
    for key, value in record.items():
        if type(value) is dict and (prefix or key != "config"):
            _flatten(value, f"{prefix}{key}/", row)
        else:
            row[prefix + key] = value
