"""Tasks from Parquet files with one run a line: the layout of the training corpus too."""

import json
from pathlib import Path
from typing import Any

from dabo.benchmarks.data.table import Row, Table
from dabo.errors import DaboError
from dabo.training.data.tables import read_parquet

COLUMNS = ("task", "config", "mode", "curve")
HELD_OUT = "held_out_curve"
"""Takes the place of `curve` in a run that is for replay only: training never reads it."""


def read_curve_table(path: Path) -> list[Table]:
    """One table for each task. A `suites.json` beside the file gives ranges and tuning tasks."""
    frame = read_parquet(path).to_pandas()
    if missing := [column for column in COLUMNS if column not in frame]:
        raise DaboError(f"{path} lacks the columns {', '.join(missing)}")
    if HELD_OUT in frame:
        frame["curve"] = frame["curve"].where(frame["curve"].notna(), frame[HELD_OUT])
    suite = _suite_details(path)
    tables = []
    for (task, mode), runs in frame.groupby(["task", "mode"], sort=False):
        times = runs["seconds"] if "seconds" in runs else [None] * len(runs)
        rows = [
            Row.recorded(_parse_config(config, path), curve, seconds=seconds)
            for config, curve, seconds in zip(runs["config"], runs["curve"], times, strict=True)
        ]
        tuning = task in suite.get("tuning_tasks", ())
        space = suite.get("spaces", {}).get(task, suite.get("space", {}))
        tables.append(Table.of(str(task), mode, rows, space=space, tuning=tuning))
    return tables


def _parse_config(text: Any, path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (TypeError, ValueError):
        raise DaboError(f"{path}: a config must be a JSON object, not {text!r:.60}") from None


def _suite_details(path: Path) -> dict[str, Any]:
    index = path.with_name("suites.json")
    if not index.exists():
        return {}
    try:
        return dict(json.loads(index.read_bytes()).get(path.stem, {}))
    except (AttributeError, TypeError, ValueError) as error:
        raise DaboError(f"{index} must be a JSON object with one entry a suite: {error}") from None
