"""Curves taken from Tune's own logs: to warm-start a run, or to rebuild a damaged record."""

import os
from collections.abc import Iterator

from ray.tune.experiment import Trial
from ray.tune.utils import flatten_dict

from dabo.errors import DaboError
from dabo.record import locate
from dabo.schedulers.tune import ray_internals, trial_logs
from dabo.schedulers.tune.clock import read_report, scalars
from dabo.schedulers.tune.ledger import Ledger
from dabo.schedulers.tune.pool import Pool
from dabo.schedulers.tune.settings import Objective
from dabo.schedulers.tune.trial_logs import Row

EarlierTrial = tuple[str, list[Row]]


def _read_earlier(experiment: str | os.PathLike[str], objective: Objective) -> list[EarlierTrial]:
    """The folder name and log of each trial of another experiment, under any scheduler."""
    filesystem, path = locate(experiment)
    logs = [
        (folder.base_name, trial_logs.read_rows(filesystem, folder.path))
        for folder in trial_logs.trial_folders(filesystem, path)
    ]
    if not any(rows for _, rows in logs):
        raise DaboError(
            f"warm_start={os.fspath(experiment)!r} holds no trial logs: name the folder of an "
            "earlier Tune experiment (storage_path/name)"
        )
    usable = [(name, rows) for name, rows in logs if any(_readings(rows, objective))]
    if not usable:
        reported = ", ".join(scalars(flatten_dict(next(rows[0] for _, rows in logs if rows))))
        raise DaboError(
            f"the trials in warm_start do not report both {objective.metric!r} and "
            f"{objective.time_attr!r}; they report {reported}"
        )
    return usable


def warm_start(ledger: Ledger, experiment: str | os.PathLike[str]) -> None:
    for folder, rows in _read_earlier(experiment, ledger.settings):
        names = (str(rows[0].get("trial_id", folder)), folder, folder)
        index = ledger.add(names, rows[0].get("config", {}), earlier=True)
        _tell(ledger, index, rows)
        ledger.end(index, "killed", "it ran in an earlier experiment", final=True)


def rebuild(ledger: Ledger, pool: Pool, trials: list[Trial]) -> None:
    for trial in trials:
        rows = trial_logs.read_rows(trial.storage.storage_filesystem, str(trial.path))
        index = pool.index(trial)
        if rows:
            trial_logs.append_missing_rows(trial, [])
        if ray_internals.has_reported(trial):
            rows.append(trial.last_result)
        _tell(ledger, index, rows)
        if ledger.record.trials[index].reports:
            pool.unstarted.discard(index)
    ended = [pool.index(trial) for trial in trials if trial.status == Trial.TERMINATED]
    steps = {index: ledger.record.trials[index].step for index in ended}
    full_length = ledger.study.max_t or max(steps.values(), default=0)
    for index, step in steps.items():
        if step and step >= full_length:
            ledger.finish(index)


def _tell(ledger: Ledger, index: int, rows: list[Row]) -> None:
    for progress, value, row in _readings(rows, ledger.settings):
        step = ledger.step_at(progress)
        ledger.report(index, step, value, row.get("time_this_iter_s"), scalars(row))
        if row.get("checkpoint_dir_name") and not ledger.record.trials[index].earlier:
            ledger.checkpoint(index, step, row["checkpoint_dir_name"])


def _readings(rows: list[Row], objective: Objective) -> Iterator[tuple[float, float, Row]]:
    for row in map(flatten_dict, rows):
        progress, value = read_report(row, objective)
        if progress is not None and value is not None:
            yield progress, value, row
