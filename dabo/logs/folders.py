"""A folder of runs: a Ray Tune experiment, TensorBoard logs, or one table for each run."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from dabo.errors import DaboError
from dabo.logs import names, sizes
from dabo.logs.files import json_lines, read_file, read_text
from dabo.logs.log import RUN, Log, frame_of
from dabo.logs.runs import Status
from dabo.record import FOLDER, DamagedRecordError, read_record

_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
_CONFIG_FILES = ("params.json", "hparams.yaml", "config.json", "config.yaml")
_KERAS_FOLDERS = ("train", "validation")
_FATES: dict[str | None, Status] = {"finished": "finished", "killed": "stopped", None: "running"}


def is_events(path: Path) -> bool:
    return "tfevents" in path.name


def read_folder(folder: Path, study: str | None) -> Log:
    files = _files_under(folder)
    trials = [file.parent for file in files if file.name == "params.json"]
    trials = [trial for trial in trials if (trial / "result.json").exists()]
    if trials:
        experiments = {_relative(trial.parent, folder): trial.parent for trial in trials}
        chosen = experiments[names.choose(study, list(experiments), str(folder), "study")]
        return _read_tune(chosen, [trial for trial in trials if trial.parent == chosen])
    if events := list(filter(is_events, files)):
        return read_tensorboard(folder, events)
    if tables := [file for file in files if file.suffix.lower() in _TABLES]:
        return _read_tables(folder, tables)
    raise DaboError(
        f"{folder} holds no Ray Tune trials, TensorBoard events, or CSV, JSON Lines or Parquet "
        "files. For an Optuna database or a JSON file, name the file itself"
    )


def _files_under(folder: Path) -> list[Path]:
    files: list[Path] = []
    for parent, folders, found in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "checkpoint_"))]
        files += [Path(parent, name) for name in found if not name.startswith(".")]
        sizes.check(folder, files=len(files))
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(12), str(file)))


def _relative(path: Path, folder: Path) -> str:
    inside = path != folder and path.is_relative_to(folder)
    return path.relative_to(folder).as_posix() if inside else path.resolve().name


def _check_bytes(folder: Path, files: Iterable[Path]) -> None:
    sizes.check(folder, bytes=sum(file.stat().st_size for file in files))


def _read_tune(experiment: Path, trials: list[Path]) -> Log:
    _check_bytes(experiment, (trial / "result.json" for trial in trials))
    log = Log(str(experiment), pd.DataFrame())

    def reports() -> Iterable[tuple[int, dict[str, Any]]]:
        for trial in trials:
            log.configs[trial.name] = _config_in(trial)
            if (trial / "error.txt").exists():
                log.statuses[trial.name] = "failed"
            path = trial / "result.json"
            for number, report in json_lines(read_text(path), str(path), log.notes):
                report.pop("config", None)
                yield number, report | {RUN: trial.name}

    log.frame = frame_of(reports(), experiment)
    if (experiment / FOLDER).is_dir():
        _add_record(log, experiment)
    return log


def _add_record(log: Log, experiment: Path) -> None:
    """A run under DABO says what it optimised, and how each trial ended."""
    try:
        record = read_record(experiment)
    except DamagedRecordError:
        return
    settings = record.settings
    log.stored = {"metric": settings["metric"], "mode": settings["mode"]}
    log.stored["step"] = settings["time_attr"]
    for trial in record.trials:
        if trial.reports and not trial.earlier:
            log.statuses[Path(trial.folder).name] = _FATES.get(trial.fate, "failed")


def read_tensorboard(folder: Path, files: list[Path]) -> Log:
    from dabo.logs.events import read_events

    _check_bytes(folder, files)
    runs = defaultdict(list)
    for file in files:
        # Keras writes one run's tags twice, in two folders.
        split = file.parent != folder and file.parent.name in _KERAS_FOLDERS
        run, prefix = (file.parent.parent, f"{file.parent.name}/") if split else (file.parent, "")
        runs[run].append((prefix, file))
    log, frames = Log(str(folder), pd.DataFrame(), place="step"), {}
    for run, own in runs.items():
        name = _relative(run, folder)
        frames[name], config = read_events(own)
        log.configs[name] = config | _config_in(run)
    log.frame = _stack(frames, folder)
    return log


def _read_tables(folder: Path, files: list[Path]) -> Log:
    _check_bytes(folder, files)
    sizes.check(folder, runs=len(files))
    one_each = len({file.parent for file in files}) == len(files)
    log, frames = Log(str(folder), pd.DataFrame(), decimal=None), {}
    for file in files:
        if not file.stat().st_size:
            log.notes.append(f"{file} is empty, and was left out.")
            continue
        name = _relative(file.parent if one_each else file, folder)
        part = read_file(file)
        frames[name], log.decimal = part.frame, log.decimal or part.decimal
        log.configs[name] = _config_in(file.parent) if one_each else {}
        log.notes += part.notes
    log.frame = _stack(frames, folder)
    return log


def _stack(frames: dict[str, pd.DataFrame], folder: Path) -> pd.DataFrame:
    filled = [frame.assign(**{RUN: name}) for name, frame in frames.items() if len(frame)]
    columns = {column for frame in filled for column in frame.columns}
    sizes.check_table(folder, sum(map(len, filled)), len(columns))
    return pd.concat(filled) if filled else pd.DataFrame()


class _PlainYaml(yaml.SafeLoader):
    """Lightning writes Python objects into hparams.yaml. They are read as their tag, not built."""


_PlainYaml.add_multi_constructor("", lambda loader, tag, node: tag.rpartition(":")[2])
_PlainYaml.yaml_constructors = _PlainYaml.yaml_constructors | {
    "tag:yaml.org,2002:python/tuple": _PlainYaml.construct_sequence
}


def _config_in(folder: Path) -> dict[str, Any]:
    for path in (folder / name for name in _CONFIG_FILES):
        if path.is_file():
            text = read_text(path)
            try:
                config = json.loads(text) if path.suffix == ".json" else yaml.load(text, _PlainYaml)
            except (ValueError, yaml.YAMLError) as error:
                raise DaboError(f"{path} is damaged: {' '.join(str(error).split())}") from error
            return config if isinstance(config, dict) else {}
    return {}
