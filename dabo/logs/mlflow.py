"""MLflow's two local stores, `mlruns` and SQLite, read without MLflow, which is heavy."""

import math
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from dabo.errors import DaboError
from dabo.logs import cells, names, sizes
from dabo.logs.files import files_under, read_mapping, read_text, relative
from dabo.logs.huggingface import without_closing
from dabo.logs.log import Log, Records, Scalars, Stated, by_step

_STATUSES = {1: "running", 3: "finished", 4: "failed", 5: "killed"}
Entry = tuple[str, str, str, Any]
"""A run's experiment, name and status, and where the store keeps it."""
Contents = tuple[Iterable[tuple[str, str]], Iterable[tuple[str, int, float, int]]]
"""Its parameters, and the key, step, value and millisecond of each report."""


def read_mlruns(folder: Path, metas: list[Path], study: str | None) -> Log:
    def entries() -> Iterable[Entry]:
        for file in metas:
            run, above = read_mapping(file), file.resolve().parents[1] / "meta.yaml"
            if run.get("lifecycle_stage") != "deleted":
                experiment = read_mapping(above).get("name") if above.exists() else ""
                name, status = run.get("run_name") or file.parent.name, run.get("status", 0)
                yield str(experiment), str(name), _STATUSES.get(status, ""), file.parent

    def contents(run: Path) -> Contents:
        params, metrics = (files_under(run / kind) for kind in ("params", "metrics"))
        sizes.check_files(run, metrics)
        reports = []
        for file in metrics:
            key, lines = relative(file, run / "metrics"), read_text(file).split("\n")
            try:  # What follows the last line break is still being written.
                for time, value, step, *_ in (f"{line} 0".split() for line in lines[:-1] if line):
                    reports.append((key, int(step), float(value), int(time)))
            except ValueError as error:
                raise DaboError(f"{file} is damaged: {error}") from error
        return [(relative(file, run / "params"), read_text(file)) for file in params], reports

    return _log(folder, list(entries()), contents, study)


def read_mlflow_database(path: Path, database: sqlite3.Connection, study: str | None) -> Log:
    def contents(run: str) -> Contents:
        # SQL has no NaN or infinity: MLflow writes a flag, or the largest float.
        value = "CASE WHEN is_nan OR abs(value) > 1e308 THEN NULL ELSE value END"
        reports = f"SELECT key, step, {value}, timestamp FROM metrics WHERE run_uuid = ? ORDER BY 4"
        params = "SELECT key, value FROM params WHERE run_uuid = ?"
        return database.execute(params, [run]), database.execute(reports, [run])

    entries = database.execute(
        "SELECT e.name, coalesce(nullif(r.name, ''), run_uuid), status, run_uuid "
        "FROM runs r JOIN experiments e USING (experiment_id) "
        "WHERE 'deleted' NOT IN (r.lifecycle_stage, e.lifecycle_stage)"
    )
    return _log(path, entries.fetchall(), contents, study)


def _log(
    source: Path, entries: list[Entry], contents: Callable[[Any], Contents], study: str | None
) -> Log:
    chosen = names.choose(study, sorted({entry[0] for entry in entries}), source, "study")
    runs = sorted(entry[1:] for entry in entries if entry[0] == chosen)
    uses = Counter(name for name, _, _ in runs)

    def run(name: str, status: str, key: Any) -> tuple[str, Stated, Records]:
        params, reports = contents(key)
        scalars: Scalars = {}
        for tag, step, value, time in reports:
            if not tag.startswith("system/"):
                value = math.nan if value is None else value
                scalars.setdefault(tag, []).append((step, value, time / 1000))
        config = {param: cells.setting(text, ".") for param, text in params}
        name = name if uses[name] == 1 else f"{name} {Path(key).name[:8]}"
        return name, Stated(config, names.status(status)), by_step(without_closing(scalars))

    return Log.of(source, (run(*entry) for entry in runs), place="step")
