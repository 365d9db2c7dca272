"""Numbers as people, spreadsheets and `print` write them.

An empty cell means that nothing was logged; `nan` means that the run diverged. pandas has one NaN
for both, so inside this package the first is NaN and the second is DIVERGED.
"""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

DIVERGED = -math.inf

_PLAIN = r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?"
_NUMBER = re.compile(_PLAIN)
_WRAPPED = re.compile(r"(?:tensor|array|np\.float\d+|tf\.Tensor)\(\[?([^,()\[\]]+)\]?(?:,.*)?\)")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([, '_]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([. '_]\d{3})+(,\d*)?"),
}
_WORDS = {
    **dict.fromkeys(["", "na", "n/a", "#n/a", "<na>", "none", "null", "-", "–", "—"], math.nan),
    **dict.fromkeys(["nan", "-nan", "-inf", "-infinity", "#num!"], DIVERGED),
    **dict.fromkeys(["inf", "+inf", "infinity"], math.inf),
}


def logged(value: Any) -> Any:
    """A value that a run did report, so that NaN is not an empty cell."""
    return value if value == value else DIVERGED


def number(cell: Any, decimal: str | None = ".") -> float | None:
    """The number in a cell, NaN if it is empty, and None if it holds something else.

    `decimal` is the table's decimal mark. Where that is unknown, `1,234` is not guessed at.
    """
    if not isinstance(cell, str):
        if isinstance(cell, bool | np.bool_ | list | dict | np.ndarray):
            return None
        try:
            return math.nan if pd.isna(cell) else float(cell)
        except (TypeError, ValueError, OverflowError):
            return None
    text = unicodedata.normalize("NFKC", cell).strip().replace("−", "-")
    if wrapped := _WRAPPED.fullmatch(text):
        text, decimal = wrapped[1], "."
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    text = text.removesuffix("%").rstrip()
    if decimal and _GROUPED[decimal].fullmatch(text):
        text = re.sub(f"[^-0-9{decimal}]", "", text)
    if decimal == ",":
        text = text.replace(",", ".")
    return float(text) if _NUMBER.fullmatch(text) else None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most of these cells need, if any of them can be read in only one way."""
    votes = {".": 0, ",": 0}
    for cell in map(str.strip, cells):
        for mark, other in (".,", ",."):
            if mark in cell and not _GROUPED[other].fullmatch(cell):
                votes[mark] += number(cell, mark) is not None
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def numbers(column: pd.Series, decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
    """A column's numbers, and which of its cells hold something else (NaN in the first)."""
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=math.nan), np.zeros(len(column), bool)
    values, rest = np.full(len(column), math.nan), column.notna().to_numpy(copy=True)
    if isinstance(column.dtype, pd.StringDtype):
        # The quick way for ordinary cells.
        pattern = _PLAIN.replace(r"\.", ",") if decimal == "," else _PLAIN
        ordinary = column.str.fullmatch(pattern).to_numpy(bool, na_value=False)
        values[ordinary] = column[ordinary].str.replace(",", ".").astype("double[pyarrow]")
        rest &= ~ordinary
    parsed = [number(cell, decimal) for cell in column[rest].tolist()]
    values[rest] = np.array(parsed, dtype=float)
    other = np.zeros(len(column), bool)
    other[rest] = [value is None for value in parsed]
    return values, other


def setting(cell: Any, decimal: str | None) -> Any:
    """A hyperparameter's value from its cell; None if it has none."""
    if isinstance(cell, np.ndarray | np.generic):
        cell = cell.tolist()
    if isinstance(cell, str):
        cell = cell.strip()
        if cell.lower() in ("true", "false"):
            return cell.lower() == "true"
        if cell.lower() == "none":
            return cell
    value = cell if type(cell) is int else number(cell, decimal)
    if value is None:
        return cell
    if value != value or value == DIVERGED:
        return None
    return int(value) if abs(value) < 2**53 and value == int(value) else value
