"""CSV and its kin: finds the separator, the header below any title, and the decimal mark."""

import csv
import io
import re
import warnings
from collections import Counter
from itertools import islice

import pandas as pd

from dabo.errors import DaboError
from dabo.logs import cells, names, sizes
from dabo.logs.log import Log
from dabo.logs.metrics import is_metric

_SEPARATORS = "\t;|, "
_SAMPLE_LINES = 200
_SAMPLE_CELLS = 5000
_TOTALS = ("total", "totals", "grand_total", "sum", "average")

Rows = list[tuple[int, list[str]]]
"""Rows that are not empty, each with the number of its last line."""


def read_delimited(text: str, source: str) -> Log:
    lines = text.count("\n")
    sizes.check(source, rows=lines)
    samples = {separator: _sample(text, separator, source) for separator in _SEPARATORS}
    separator = max(samples, key=lambda candidate: _fit(samples[candidate]))
    rows = samples[separator]
    if not rows:
        raise DaboError(f"{source} is empty")
    position = _header_position(rows)
    line, header = rows[position]
    header = header[: _extent(header)]
    if separator == " " and header[0] == "#":  # as numpy.savetxt writes it
        header = header[1:] or header
    if _is_data(header):
        line, header = line - 1, [f"column {i + 1}" for i in range(len(header))]
    width = max(len(row) for _, row in rows[position:])
    sizes.check_table(source, lines, width)

    notes, (before, _, end) = [], text.rstrip("\n").rpartition("\n")
    above, last = [row for row in rows[:-1] if row[0] > line][-20:], _sample(end, separator, source)
    if above and last and _is_cut_short(last[0][1], header, above, text.endswith("\n")):
        text, notes = before, [f"The last line of {source} is cut short, and was left out."]
    frame = _body(text, separator, line, width, source)
    spilt = frame.iloc[:, len(header) :].dropna(how="all")
    if len(spilt):
        raise DaboError(
            f"{source}, line {spilt.index[0]} has more cells than the header on line {line}: "
            f"name every column, and put quotes around values that hold {separator!r}"
        )
    frame = frame.iloc[:, : len(header)].set_axis(_distinct(header), axis="columns")
    if len(frame) and names.plain(str(frame.iloc[-1, 0])) in _TOTALS:
        frame = frame.iloc[:-1]
    decimal = cells.decimal_mark(_some_cells(rows[position + 1 :]))
    return Log(source, frame, decimal=decimal, notes=notes)


def _is_cut_short(row: list[str], header: list[str], above: Rows, closed: bool) -> bool:
    """Whether the last row lacks cells or decimals that the rows above it have.

    Either is enough while no line break has `closed` it.
    """
    # In a row for each run, whose columns are numbered, a short row is a short run.
    numbered = header[-1][-1].isdigit() and not names.among(header, names.STEPS)
    short = len(row) < min(len(own) for _, own in above) and not numbered
    column = [own[len(row) - 1].strip() for _, own in above if len(own) >= len(row)]
    decimals = [len(re.sub(r"^[^.,]*.?", "", cell)) for cell in column if cell]
    usual, clipped = min(decimals, default=0), False
    if number := re.fullmatch(r"(?=.)-?\d*([.,]\d*)?([eE][-+]?)?", row[-1].strip()):
        few = len(decimals) > 2 and len((number[1] or "")[1:]) <= min(usual / 2, usual - 2)
        clipped = few or bool(number[2]) or (number[1] in (".", ",") and usual > 0)
    return short and clipped if closed else short or clipped


def _sample(text: str, separator: str, source: str) -> Rows:
    lines = (found[0] for found in re.finditer(r"[^\n]*\n?", text))
    stripped = (line.strip(" \n") + "\n" for line in lines)
    reader = csv.reader(stripped, delimiter=separator, skipinitialspace=True)
    rows = []
    try:
        for row in islice((row for row in reader if _extent(row)), _SAMPLE_LINES):
            sizes.check(source, columns=len(row))
            rows.append((reader.line_num, row))
    except csv.Error:
        # With the wrong separator, a long line is one cell that is too long.
        return []
    return rows


def _some_cells(rows: Rows) -> list[str]:
    each = _SAMPLE_CELLS // max(len(rows), 1)
    return [cell for _, row in rows for cell in row[:: 1 + len(row) // each] if cell.strip()]


def _fit(rows: Rows) -> tuple[bool, float]:
    """The right separator splits most lines, and leaves the largest share of whole numbers."""
    splits = sum(len(row) > 1 for _, row in rows) > len(rows) / 2
    if splits and len(rows[0][1]) == 1 and all(_is_data(row) for _, row in rows[1:3]):
        # One name above pairs of numbers: a single column with decimal commas.
        splits = False
    found = _some_cells(rows[len(rows) // 2 :])
    return splits, sum(map(_is_number, found)) / max(len(found), 1)


def _is_number(cell: str) -> bool:
    return cells.number(cell, ".") is not None or cells.number(cell, ",") is not None


def _extent(row: list[str]) -> int:
    return next((i for i in range(len(row), 0, -1) if row[i - 1].strip()), 0)


def _header_position(rows: Rows) -> int:
    """The first row that is as wide as the data and names the most columns."""
    usual = Counter(_extent(row) for _, row in rows[len(rows) // 2 :]).most_common(1)[0][0]

    def merit(position: int) -> tuple[bool, int, int]:
        row = rows[position][1]
        words = [cell for cell in row if not _is_number(cell)]
        short = (word for word in words if len(word) < 20)
        known = sum(names.is_bookkeeping(word) or is_metric(word) for word in short)
        steps = bool(names.among(words, names.STEPS)) and len(words) > 1
        return steps or _extent(row) >= usual, len(words) + known, known

    return max(range(min(len(rows), 40)), key=merit)


def _is_data(header: list[str]) -> bool:
    counts_steps = len(header) > 2 and all(cell.strip().isdigit() for cell in header[1:])
    return all(map(_is_number, header)) and not counts_steps


def _distinct(header: list[str]) -> list[str]:
    found = pd.Series([cell.strip().removeprefix("# ") or "unnamed" for cell in header])
    counts = found.groupby(found).cumcount() + 1
    return [f"{name} ({n})" if n > 1 else name for name, n in zip(found, counts, strict=True)]


def _body(text: str, separator: str, header_line: int, width: int, source: str) -> pd.DataFrame:
    body = "\n" * header_line + "".join(text.split("\n", header_line)[header_line:])
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            frame = pd.read_csv(
                io.BytesIO(re.sub(r"(?m)^# .*", "", body).encode()),
                sep=r"\s+" if separator == " " else separator,
                names=range(width),
                index_col=False,
                dtype="string[pyarrow]",
                keep_default_na=False,
                na_values=[""],
                skipinitialspace=True,
                skip_blank_lines=False,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        cause = str(error).split("C error: ")[-1].strip()
        raise DaboError(f"{source} is not a regular table: {cause}") from error
    frame.index += 1
    return frame.dropna(how="all")
