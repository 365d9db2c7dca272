"""Any source of a warm start, as the reports that its trials would have made to Tune."""

import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ray.tune.utils import flatten_dict

from dabo._history.constraints import parse_constraints
from dabo._history.events import Config, Reported
from dabo._storage.run_record import locate
from dabo._storage.study_file import read_state
from dabo.errors import DaboError
from dabo.logs import Runs, read_runs
from dabo.record import DamagedRecordError, Record, read_record
from dabo.report.sources import is_saved_study
from dabo.schedulers.tune._run import trial_logs
from dabo.schedulers.tune._run.reports import Row, scalars
from dabo.schedulers.tune.settings import Settings

_UNNAMED = "value"
"""The metric of an Optuna study."""


class EarlierTrial(NamedTuple):
    name: str
    config: Config
    rows: list[Row]
    """Flat, with the value under this run's name for the metric."""


class EarlierLogs(NamedTuple):
    step: str
    """The key of the rows that measures their progress."""
    trials: list[EarlierTrial]


def read_earlier(source: str | os.PathLike[str] | Runs, settings: Settings) -> EarlierLogs:
    if isinstance(source, Runs):
        return _of_runs(source, [], settings)
    path = os.fspath(source)
    if not path.startswith("sqlite:"):
        if is_saved_study(local := Path(path).expanduser()):
            study = read_state(local)
            _require_mode(study.settings.mode, settings)
            return EarlierLogs("step", _of_record(study, "step", settings))
        if not local.is_file() and (trials := _of_experiment(path, settings)):
            return _with_step(trials, settings)
        if not local.exists():
            raise DaboError(
                "it holds no trial logs. Name the folder of an earlier Tune experiment "
                "(storage_path/name), or a file or folder of other logs"
            )
    runs, others = _runs(path, settings), []
    for constraint in parse_constraints(settings.constraints):
        with suppress(DaboError):  # its curves still inform, but none is known to be feasible
            other = read_runs(path, metric=constraint.metric, mode="min", step=runs.step)
            others.append((constraint.metric, other))
    return _of_runs(runs, others, settings)


def _of_experiment(path: str, settings: Settings) -> list[EarlierTrial]:
    """From DABO's record of this metric, or else from Tune's logs."""
    filesystem, path = locate(path)
    with suppress(DamagedRecordError):
        record = read_record(path, filesystem)
        if record.settings.metric == settings.metric and not record.settings.late_metrics:
            return _of_record(record, record.settings.time_attr, settings)
    folders = trial_logs.trial_folders(filesystem, path)
    logs = {folder.base_name: trial_logs.read_rows(filesystem, folder.path) for folder in folders}
    return [
        EarlierTrial(name, rows[0].get("config", {}), list(map(flatten_dict, rows)))
        for name, rows in logs.items()
        if rows
    ]


def _of_record(record: Record, step: str, settings: Settings) -> list[EarlierTrial]:
    rows: dict[int, list[Row]] = defaultdict(list)
    for event in record.events:
        if isinstance(event, Reported) and not record.trials[event.trial].earlier:
            own = {step: record.progress(event.step), str(settings.metric): event.value}
            rows[event.trial].append(own | (event.result or {}))
    trials = ((record.trials[index], rows[index]) for index in sorted(rows))
    return [EarlierTrial(trial.folder or trial.name, trial.config, own) for trial, own in trials]


def _with_step(trials: list[EarlierTrial], settings: Settings) -> EarlierLogs:
    valued = [row for trial in trials for row in trial.rows if str(settings.metric) in row]
    if not valued:
        reported = ", ".join(scalars(trials[0].rows[0]))
        raise DaboError(f"its trials do not report {settings.metric!r}; they report {reported}")
    has_ours = any(settings.time_attr in row for row in valued)
    return EarlierLogs(settings.time_attr if has_ours else "training_iteration", trials)


def _runs(path: str, settings: Settings) -> Runs:
    for step in (settings.time_attr, None):
        try:
            return read_runs(path, metric=settings.metric, mode=settings.mode, step=step)
        except DaboError as error:
            refusal = error
    with suppress(DaboError):
        if (runs := read_runs(path)).metric == _UNNAMED:
            return runs
    raise DaboError(
        f"{refusal}. To choose, pass dabo.logs.read_runs(path, metric=..., step=...) in its place"
    )


def _of_runs(runs: Runs, others: list[tuple[str, Runs]], settings: Settings) -> EarlierLogs:
    _require_mode(runs.mode, settings)
    rows: dict[str, dict[float, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for metric, read in [(str(settings.metric), runs), *others]:
        for run in read.runs:
            for step, value in zip(run.steps.tolist(), run.values.tolist(), strict=True):
                rows[run.name][step] |= {runs.step: step if step % 1 else int(step), metric: value}
    return EarlierLogs(
        runs.step,
        [
            EarlierTrial(run.name, run.config, [row for _, row in sorted(rows[run.name].items())])
            for run in runs.runs
        ],
    )


def _require_mode(mode: str, settings: Settings) -> None:
    if mode != settings.mode:
        raise DaboError(f"it has mode={mode!r}, but this run has mode={settings.mode!r}")
