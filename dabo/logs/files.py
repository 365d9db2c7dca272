"""One log file as a table: CSV, JSON, JSON Lines or Parquet."""

import json
import math
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dabo.errors import DaboError
from dabo.logs import sizes
from dabo.logs.cells import DIVERGED
from dabo.logs.delimited import read_delimited
from dabo.logs.log import Log, frame_of

_OTHER_FORMATS = {b"PK\x03\x04": "a spreadsheet or zip archive", b"\x1f\x8b": "compressed"}
_JSON = json.JSONDecoder(parse_constant=lambda word: math.inf if word == "Infinity" else DIVERGED)


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)


def read_file(path: Path) -> Log:
    start = first_bytes(path)
    if start.startswith(b"PAR1"):
        return _read_parquet(path)
    for magic, what in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise DaboError(f"{path} is {what}: unpack it, or save it as CSV")
    text = read_text(path)
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or text.lstrip().startswith("{"):
        return _read_json(text, str(path))
    return read_delimited(text, str(path))


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DaboError(f"{path} is not UTF-8 text: save it as CSV or JSON, in UTF-8") from error


def _read_json(text: str, source: str) -> Log:
    try:
        items = _items(_JSON.decode(text))
    except RecursionError as error:
        raise DaboError(f"{source} is nested too deeply to be a log") from error
    except ValueError as error:
        if text.lstrip().split("\n", 1)[0].strip() in ("[", "{"):
            raise DaboError(f"{source} is not JSON: {error}") from error
        notes: list[str] = []
        return Log(source, frame_of(json_lines(text, source, notes), source), notes=notes)
    return Log(source, frame_of(enumerate(map(_record, items), 1), source), place="record")


def _items(document: Any) -> Iterable[Any]:
    """The rows of a JSON document, which may be keyed by column or by run."""
    if not isinstance(document, dict) or not document:
        return document if isinstance(document, list) else [document]
    if isinstance(document.get("log_history"), list):  # Hugging Face's trainer_state.json
        return document["log_history"]
    columns = list(document.values())
    if all(isinstance(column, dict) for column in columns):
        if not all(key.isdigit() for column in columns for key in column):
            return ({"run": name} | run for name, run in document.items())
        columns = [list(column.values()) for column in columns]  # pandas' own layout
    if all(isinstance(column, list) for column in columns):
        return (dict(zip(document, row, strict=True)) for row in zip_longest(*columns))
    return [document]


def json_lines(text: str, source: str, notes: list[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    sizes.check(source, rows=text.count("\n"))
    lines = text.split("\n")
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            item = _JSON.decode(line)
        except (ValueError, RecursionError) as error:
            if number == len(lines) and (number > 1 or source.endswith("result.json")):
                notes.append(f"The last line of {source} is cut short, and was left out.")
                return
            cause = getattr(error, "msg", error)
            raise DaboError(f"{source}, line {number} is not JSON ({cause})") from error
        yield number, _record(item)


def _record(item: Any) -> dict[str, Any]:
    return item if isinstance(item, dict) else {"value": item}


def _read_parquet(path: Path) -> Log:
    try:
        file = pq.ParquetFile(path)
        about = file.metadata
        sizes.check_table(path, about.num_rows, about.num_columns)
        groups = [about.row_group(i) for i in range(about.num_row_groups)]
        counts = (group.column(i).num_values for group in groups for i in range(group.num_columns))
        sizes.check(path, cells=sum(counts))
        table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise DaboError(f"{path} cannot be read as Parquet: {error}") from error
    while any(pa.types.is_struct(column.type) for column in table.columns):
        table = table.flatten()
    columns = zip(table.column_names, table.columns, strict=True)
    frame = pd.DataFrame(
        {name: _series(column) for name, column in columns if not name.startswith("__index")}
    )
    frame.index += 1
    return Log(str(path), frame, place="row")


def _series(column: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(column.type):
        column = column.cast(pa.float64())
        column = pc.if_else(pc.is_nan(column), DIVERGED, column)
    return column.to_pandas()
