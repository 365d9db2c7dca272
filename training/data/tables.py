"""The Parquet files that pass between stages: versioned, and written whole or not at all."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dabo._storage.atomic import replacing
from dabo.errors import DaboError

VERSION = 1


def write_table(path: Path, kind: str, columns: Mapping[str, Any] | pd.DataFrame) -> None:
    table = pa.table(dict(columns), metadata={"dabo": f"{kind}/{VERSION}"})
    with replacing(path) as partial:
        pq.write_table(table, partial, compression="zstd", use_dictionary=False)


def read_parquet(path: Path) -> pa.Table:
    try:
        return pq.ParquetFile(path).read()
    except (pa.ArrowException, OSError) as error:
        raise DaboError(f"{path} cannot be read as Parquet: {error}") from error


def read_table(path: Path, kind: str) -> pa.Table:
    table = read_parquet(path)
    found = (table.schema.metadata or {}).get(b"dabo", b"something else").decode()
    if found != f"{kind}/{VERSION}":
        raise DaboError(f"{path} holds {found}, not {kind}/{VERSION}: delete it to make it again")
    return table


def to_lists(matrix: np.ndarray) -> pa.Array:
    """A column with one list for each row of a matrix."""
    offsets = np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1]
    return pa.ListArray.from_arrays(offsets, np.ascontiguousarray(matrix).ravel())


def to_matrix(column: pa.ChunkedArray) -> np.ndarray:
    return np.array(column.combine_chunks().flatten()).reshape(len(column), -1)
