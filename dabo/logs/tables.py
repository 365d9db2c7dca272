"""CSV, JSON and Parquet files, and folders of them, as Lightning, Keras and Ultralytics write."""

from collections.abc import Iterable
from itertools import zip_longest
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dabo.errors import DaboError
from dabo.logs import files, sizes
from dabo.logs.cells import DIVERGED
from dabo.logs.delimited import read_delimited
from dabo.logs.huggingface import read_trainer_states
from dabo.logs.log import RUN, Log, Stated, frame_of

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
_OTHER_FORMATS = {b"PK\x03\x04": "a spreadsheet or zip archive", b"\x1f\x8b": "compressed"}
# The log of Lightning and of Ultralytics, and the settings that each writes beside it.
_BESIDE = {"metrics.csv": "hparams.yaml", "results.csv": "args.yaml"}


def has_settings(path: Path) -> bool:
    return path.name in _BESIDE and path.with_name(_BESIDE[path.name]).is_file()


def read_tables(folder: Path, tables: list[Path]) -> Log:
    if known := {file.name for file in tables if has_settings(file)}:
        tables = [file for file in tables if file.name in known]  # Not predictions, say.
    sizes.check_files(folder, tables)
    sizes.check(folder, runs=len(tables))
    one_each = len({file.parent for file in tables}) == len(tables)
    log, frames = Log(str(folder), pd.DataFrame(), decimal=None), []
    for file in tables:
        if not file.stat().st_size:
            log.notes.append(f"{file} is empty, and was left out.")
            continue
        name, part = files.relative(file.parent if one_each else file, folder), read_table(file)
        frames += [part.frame.assign(**{RUN: name})] if len(part.frame) else []
        log.stated[name] = Stated(files.config_in(file.parent) if one_each else {})
        log.decimal, log.notes = log.decimal or part.decimal, log.notes + part.notes
    sizes.check_table(folder, sum(map(len, frames)), len({c for frame in frames for c in frame}))
    log.frame = pd.concat(frames or [log.frame])
    return log


def read_table(path: Path) -> Log:
    start = files.first_bytes(path)
    if start.startswith(b"PAR1"):
        return _read_parquet(path)
    for magic, what in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise DaboError(f"{path} is {what}: unpack it, or save it as CSV")
    text = files.read_text(path)
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or text.lstrip().startswith("{"):
        return _read_json(text, path)
    return read_delimited(text, str(path))


def _read_json(text: str, path: Path) -> Log:
    try:
        document = files.JSON.decode(text)
    except (ValueError, RecursionError) as error:
        if text.lstrip().split("\n", 1)[0].strip() in ("[", "{"):
            raise DaboError(f"{path} is not JSON: {error}") from error
        notes: list[str] = []
        return Log(str(path), frame_of(files.json_lines(text, path, notes), path), notes=notes)
    if isinstance(document, dict) and "log_history" in document:
        return read_trainer_states(path, {path.stem: document})
    records = enumerate(map(files.as_record, _items(document)), 1)
    return Log(str(path), frame_of(records, path), "record")


def _items(document: Any) -> Iterable[Any]:
    """The rows of a JSON document, which may be keyed by column or by run."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    columns = list(document.values())
    if all(isinstance(column, dict) for column in columns):
        if not all(key.isdigit() for column in columns for key in column):
            return ({"run": name} | run for name, run in document.items())
        columns = [list(column.values()) for column in columns]  # pandas' own layout
    if all(isinstance(column, list) for column in columns):
        return (dict(zip(document, row, strict=True)) for row in zip_longest(*columns))
    return [document]


def _read_parquet(path: Path) -> Log:
    try:
        about = pq.read_metadata(path)
        sizes.check_table(path, about.num_rows, about.num_columns)
        groups = [about.row_group(i) for i in range(about.num_row_groups)]
        counts = (group.column(i).num_values for group in groups for i in range(group.num_columns))
        sizes.check(path, cells=sum(counts))
        table = pq.ParquetFile(path).read()
    except (pa.ArrowException, OSError) as error:
        raise DaboError(f"{path} cannot be read as Parquet: {error}") from error
    while any(pa.types.is_struct(column.type) for column in table.columns):
        table = table.flatten()
    columns = zip(table.column_names, table.columns, strict=True)
    frame = pd.DataFrame({name: _series(c) for name, c in columns if "__index" not in name})
    return Log(str(path), frame.set_axis(frame.index + 1), "row")


def _series(column: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(column.type):
        column = column.cast(pa.float64())
        column = pc.if_else(pc.is_nan(column), DIVERGED, column)
    return column.to_pandas()
