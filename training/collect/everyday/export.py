"""Joins a family's parts into one compact table, in which training can see only tuning tasks."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dabo._storage.atomic import replacing
from dabo.training.collect.family import WorkloadFamily
from dabo.training.data.tables import read_parquet

DROPPED_BITS = 8
"""Of float32's 24. Almost five digits remain, and a quarter of the bytes become zeros."""


def write_family(out: Path, family: WorkloadFamily, parts: Sequence[Path]) -> int:
    """Returns the number of runs."""
    runs = pd.concat([read_parquet(path).to_pandas() for path in parts], ignore_index=True)
    curves = runs.pop("curve").map(_rounded)
    trainable = runs["task"].isin(family.tuning_tasks) & family.real
    table = pa.Table.from_pandas(runs).replace_schema_metadata()
    # The corpus leaves out a run with no `curve`, so no option can be forgotten.
    for name, rows in {"curve": trainable, "held_out_curve": ~trainable}.items():
        values = [curve if kept else None for curve, kept in zip(curves, rows, strict=True)]
        table = table.append_column(name, pa.array(values, pa.list_(pa.float32())))
    with replacing(out / f"{family.name}.parquet") as path:
        pq.write_table(
            table,
            path,
            compression="zstd",
            compression_level=12,
            use_dictionary=["task", "metric", "mode", "seconds.list.element"],
            use_byte_stream_split=["curve.list.element", "held_out_curve.list.element"],
        )
    return len(runs)


def write_index(out: Path, families: Sequence[WorkloadFamily]) -> None:
    index = {f.name: {"space": f.space, "tuning_tasks": f.tuning_tasks} for f in families}
    with replacing(out / "suites.json") as path:
        path.write_text(json.dumps(index, indent=2) + "\n", "utf-8")


def _rounded(curve: np.ndarray) -> np.ndarray:
    bits = curve.view(np.uint32) + np.uint32(1 << (DROPPED_BITS - 1))
    return (bits >> DROPPED_BITS << DROPPED_BITS).view(np.float32)
