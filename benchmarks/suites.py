"""Finds the benchmarks in a file or folder, and reads each as a suite of tables."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from dabo.benchmarks.data.curve_tables import read_curve_table
from dabo.benchmarks.data.table import Table
from dabo.benchmarks.data.tuning_tasks import TUNING_TASKS
from dabo.benchmarks.data.upstream import PD1_FILES, read_lcbench, read_pd1, read_taskset
from dabo.errors import DaboError

Suites = dict[str, list[Table]]
TITLES = {"lcbench": "LCBench", "taskset": "TaskSet", "nb201": "NAS-Bench-201", "pd1": "PD1"}
_OPENINGS = {
    "lcbench": re.compile(rb'\{\s*"[^"]*"\s*:\s*\{\s*"\d+"\s*:\s*\{\s*"(config|log|results)"'),
    "taskset": re.compile(rb'\[\s*\{\s*"(hp|train|valid|test)"\s*:\s*\{'),
}


def _layout(path: Path) -> str | None:
    name = path.name.lower()
    if not path.is_file():
        return None
    if name.endswith(".parquet"):
        try:
            return "curves" if "curve" in pq.read_schema(path).names else None
        except pa.ArrowException as error:
            raise DaboError(f"{path} cannot be read as Parquet: {error}") from None
    if fnmatch(name, PD1_FILES) or fnmatch(name, "*pd1*.tar.gz"):
        return "pd1"
    if fnmatch(name, "data_2k*.zip"):
        return "lcbench"
    if name.endswith(".json"):
        with path.open("rb") as file:
            opening = file.read(512)
        return next((layout for layout, form in _OPENINGS.items() if form.search(opening)), None)
    return None


def find_benchmarks(source: Path) -> dict[Path, str]:
    """The benchmark files at `source`, and publishers' files one folder down, with layouts."""
    if not source.exists():
        raise DaboError(f"{source} does not exist")
    # Down there a Parquet file is more likely something that a Tune trial wrote.
    nested = [path for path in source.glob("*/*") if path.suffix != ".parquet"]
    paths = sorted([*source.glob("*"), *nested]) if source.is_dir() else [source]
    return {path: layout for path in paths if (layout := _layout(path))}


def read_suites(source: Path, metric: str | None = None) -> Suites:
    """`metric` picks another of the logs in a publisher's files."""
    found = find_benchmarks(source)
    if not found:
        raise DaboError(
            f"{source} holds no benchmark: give Parquet curve tables, or what "
            "`dabo bench fetch` downloads"
        )
    tables: dict[str, dict[str, Table]] = {}
    for path, layout in found.items():
        if layout == "curves":
            name, read = path.stem, read_curve_table(path)
        elif layout == "lcbench":
            name, read = layout, read_lcbench(path, metric)
        elif layout == "taskset":
            name, read = layout, [read_taskset(path, metric)]
        else:
            continue
        if not read:
            raise DaboError(f"{path} holds no runs")
        if layout != "curves":
            read = [replace(table, tuning=table.name in TUNING_TASKS) for table in read]
        tables.setdefault(name, {}).update({table.name: table for table in read})
    if pd1 := [path for path, layout in found.items() if layout == "pd1"]:
        tables["pd1"] = {table.name: table for table in read_pd1(pd1, metric)}
    known_first = [*(name for name in TITLES if name in tables), *tables]
    return {TITLES.get(name, name): list(tables[name].values()) for name in known_first}


def select_tasks(suites: Suites, patterns: Sequence[str]) -> Suites:
    """Keep the tasks whose name or suite matches a pattern, or that are "tuning" or "reporting"."""

    def matches(suite: str, table: Table, pattern: str) -> bool:
        names = [suite, table.name, "tuning" if table.tuning else "reporting"]
        return any(fnmatch(name.lower(), pattern.lower()) for name in names)

    every = [(suite, table) for suite, tables in suites.items() for table in tables]
    for pattern in patterns:
        if not any(matches(suite, table, pattern) for suite, table in every):
            examples = ", ".join([*suites, *(table.name for _, table in every[:5])])
            raise DaboError(f"no task matches {pattern!r}: names include {examples}")
    selected: Suites = {}
    for suite, table in every:
        if not patterns or any(matches(suite, table, pattern) for pattern in patterns):
            selected.setdefault(suite, []).append(table)
    return selected
