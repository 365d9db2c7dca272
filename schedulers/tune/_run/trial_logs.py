"""The logs that Tune keeps for each trial, read and mended through `pyarrow.fs`."""

import csv
import io
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pyarrow import fs
from ray.tune.experiment import Trial
from ray.tune.utils import flatten_dict

from dabo.schedulers.tune._run.reports import Row


def read_rows(filesystem: fs.FileSystem, folder: str) -> list[Row]:
    """The readable rows of a trial's `result.json`."""
    rows = []
    for line in _whole_lines(filesystem, f"{folder}/result.json").splitlines():
        with suppress(ValueError):
            rows.append(json.loads(line))
    return [row for row in rows if isinstance(row, dict)]


def append_missing_rows(trial: Trial, rows: Sequence[Row]) -> None:
    """Add the reports that a killed driver had received but not yet copied to storage."""
    filesystem, folder = trial.storage.storage_filesystem, str(trial.path)
    logged = read_rows(filesystem, folder)
    newest = max((row.get("training_iteration", 0) for row in logged), default=0)
    missing = [row for row in rows if row.get("training_iteration", 0) > newest]
    lines = (json.dumps(row, default=repr) + "\n" for row in logged + missing)
    _replace(trial, "result.json", "".join(lines))

    table = io.StringIO(_whole_lines(filesystem, f"{folder}/progress.csv"), newline="")
    reader = csv.DictReader(table)
    newest = max((float(row.get("training_iteration") or 0) for row in reader), default=0)
    if reader.fieldnames:  # Tune writes rows by position, so a header is never made up here
        writer = csv.DictWriter(table, reader.fieldnames, extrasaction="ignore")
        writer.writerows(flatten_dict(r) for r in rows if r.get("training_iteration", 0) > newest)
        _replace(trial, "progress.csv", table.getvalue())


def _whole_lines(filesystem: fs.FileSystem, path: str) -> str:
    try:
        with filesystem.open_input_stream(path) as stream:
            text = stream.readall().decode(errors="replace")
    except FileNotFoundError:
        return ""
    return text[: text.rfind("\n") + 1]


def _replace(trial: Trial, name: str, text: str) -> None:
    """Write both of Tune's copies, since it syncs each over the other."""
    Path(str(trial.local_path), name).write_bytes(text.encode())
    filesystem = trial.storage.storage_filesystem
    filesystem.create_dir(str(trial.path))
    with filesystem.open_output_stream(f"{trial.path}/{name}") as stream:
        stream.write(text.encode())
