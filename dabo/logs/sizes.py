"""How much input the readers take. Each checks before it does the work."""

from pathlib import Path

from dabo.errors import DaboError

LIMITS = {
    "bytes": 500_000_000,
    "rows": 5_000_000,
    "columns": 10_000,
    "cells": 50_000_000,
    "runs": 100_000,
    "files": 500_000,
}


def check(source: object, **counts: int) -> None:
    for unit, count in counts.items():
        if count > LIMITS[unit]:
            raise DaboError(
                f"{source} is too large: it has {count:,} {unit} or more, and the limit is "
                f"{LIMITS[unit]:,}. Export fewer runs, steps or columns"
            )


def check_table(source: object, rows: int, columns: int) -> None:
    check(source, rows=rows, columns=columns, cells=rows * columns)


def check_files(source: object, files: list[Path]) -> None:
    check(source, bytes=sum(file.stat().st_size for file in files))
