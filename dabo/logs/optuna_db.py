"""An Optuna study in SQLite, read without Optuna and without writing to the file."""

import json
import math
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from dabo.errors import DaboError
from dabo.logs import names, sizes
from dabo.logs.cells import DIVERGED
from dabo.logs.log import RUN, Log

MAGIC = b"SQLite format 3\0"
_OF_STUDY = "JOIN trials USING (trial_id) WHERE study_id = ?"


def read_optuna(path: Path, study: str | None) -> Log:
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            return _read(database, str(path), study)
    except (sqlite3.Error, LookupError, json.JSONDecodeError) as error:
        raise DaboError(f"{path} cannot be read as an Optuna database: {error}") from error


def _read(database: sqlite3.Connection, source: str, study: str | None) -> Log:
    studies = dict(database.execute("SELECT study_name, study_id FROM studies"))
    if not studies:
        raise DaboError(f"{source} holds no study")
    chosen = studies[names.choose(study, list(studies), source, "study")]

    def query(text: str) -> list[Any]:
        return database.execute(text, (chosen,)).fetchall()

    [(count,)] = query(f"SELECT COUNT(*) FROM trial_intermediate_values {_OF_STUDY}")
    sizes.check(source, rows=count)
    if not count:
        raise DaboError(
            f"the study in {source} has no learning curves: "
            "its objective must call trial.report(value, step)"
        )
    reports = query(
        f"SELECT 'trial ' || number, step, intermediate_value FROM trial_intermediate_values "
        f"{_OF_STUDY} ORDER BY number, step"
    )
    frame = pd.DataFrame(reports, columns=[RUN, "step", "value"])
    # Optuna stores NaN and infinity as NULL.
    frame["value"] = frame["value"].astype(float).fillna(DIVERGED)
    [(direction,), *_] = query("SELECT direction FROM study_directions WHERE study_id = ?")
    mode = "max" if direction == "MAXIMIZE" else "min"
    log = Log(source, frame, place="row", stored={"metric": "value", "mode": mode})

    trials = query(
        "SELECT number, state, datetime_start, datetime_complete FROM trials WHERE study_id = ?"
    )
    seconds = {}
    for number, state, start, end in trials:
        log.configs[f"trial {number}"] = {}
        if status := names.STATUSES.get(state.lower()):
            log.statuses[f"trial {number}"] = status
        seconds[f"trial {number}"] = _seconds(start, end)
    # Only a whole trial is timed, so its reports share that time evenly.
    frame["seconds"] = frame[RUN].map(seconds) / frame.groupby(RUN)["step"].transform("size")
    for number, name, value, distribution in query(
        f"SELECT number, param_name, param_value, distribution_json FROM trial_params {_OF_STUDY}"
    ):
        log.configs[f"trial {number}"][name] = _parameter(value, json.loads(distribution))
    return log


def _seconds(start: str | None, end: str | None) -> float:
    if not start or not end:
        return math.nan
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()


def _parameter(value: float, distribution: dict[str, Any]) -> Any:
    if distribution["name"] == "CategoricalDistribution":
        return distribution["attributes"]["choices"][int(value)]
    return int(value) if distribution["name"].startswith("Int") else value
