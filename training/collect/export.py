"""Joins a family's parts into one compact table, in which training can see only tuning tasks."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dabo._storage.atomic import replacing
from dabo.training.collect.family import Family
from dabo.training.data.tables import read_parquet


def write_family(out: Path, family: Family, parts: Sequence[Path]) -> dict[str, int]:
    """Returns the number of runs of each task that it kept."""
    recorded = (read_parquet(path).to_pandas() for path in parts)
    if not (kept := [task for task in recorded if family.keeps(task)]):
        return {}
    runs = pd.concat(kept, ignore_index=True)
    curves = runs.pop("curve").map(lambda curve: _rounded(curve, family.bits))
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
            compression_level=19,
            use_dictionary=["task", "metric", "mode", "seconds.list.element"],
            use_byte_stream_split=["curve.list.element", "held_out_curve.list.element"],
        )
    return {task["task"].iloc[0]: len(task) for task in kept}


def write_index(out: Path, entries: Mapping[str, Mapping[str, Any]]) -> None:
    with replacing(out / "suites.json") as path:
        path.write_text(_json(entries, levels=3) + "\n", "utf-8")


def _json(value: Any, levels: int, indent: str = "") -> str:
    """One line for each key of the first `levels`, so that a task's space takes one."""
    if not (levels and value and isinstance(value, Mapping)):
        return json.dumps(value)
    inner = indent + "  "
    lines = (f"{inner}{json.dumps(k)}: {_json(v, levels - 1, inner)}" for k, v in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def _rounded(curve: np.ndarray, bits: int) -> np.ndarray:
    """To so many of float32's 24 bits. The others become zeros, which compress."""
    dropped = 24 - bits
    raised = curve.view(np.uint32) + np.uint32(1 << (dropped - 1))
    return (raised >> dropped << dropped).view(np.float32)
