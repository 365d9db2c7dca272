"""After a restore: brings Tune's snapshot, which may be many seconds old, up to the record."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pyarrow import fs
from ray.tune.experiment import Trial
from ray.tune.utils import flatten_dict

from dabo import literals
from dabo.errors import DaboError
from dabo.record import DamagedRecordError, Event, Record, read_events
from dabo.schedulers.tune import ray_internals, trial_logs
from dabo.schedulers.tune.clock import Clock, read_report
from dabo.schedulers.tune.ledger import Ledger
from dabo.schedulers.tune.pool import Pool
from dabo.schedulers.tune.ray_internals import Controller
from dabo.schedulers.tune.settings import Settings


@dataclass
class Recovered:
    record: Record
    trials: dict[int, Trial]
    """Tune's trials by their index in the record."""
    late_reports: dict[int, list[Event]]
    """Each trial's reports from the last that Tune's snapshot holds onward."""


def recover(
    filesystem: fs.FileSystem, experiment: str, trials: list[Trial], settings: Settings
) -> Recovered:
    by_id = {trial.trial_id: trial for trial in trials}
    latest_index: dict[str, int] = {}
    known_up_to: dict[int, float] = {}
    late: dict[int, list[Event]] = defaultdict(list)

    def noting(events: Iterator[Event]) -> Iterator[Event]:
        for event in events:
            yield event
            if event["event"] == "trial" and event["id"] in by_id and not event["earlier"]:
                latest_index[event["id"]] = event["trial"]
                known_up_to[event["trial"]] = _iteration(by_id[event["id"]].last_result)
            elif event["event"] == "report":
                known = known_up_to.get(event["trial"], math.inf)
                if _iteration(event["result"]) >= known:
                    late[event["trial"]].append(event)

    record = Record.from_events(noting(read_events(filesystem, experiment)))
    for key in ("metric", "mode", "time_attr"):
        if record.settings[key] != getattr(settings, key):
            raise DaboError(
                f"this experiment ran with {key}={record.settings[key]!r}, not "
                f"{getattr(settings, key)!r}: restore it with the same, or start a new one"
            )
    for trial in trials:
        index = latest_index.get(trial.trial_id)
        _check_not_behind(
            record, 0 if index is None else record.trials[index].step, trial, settings
        )
    return Recovered(record, {index: by_id[key] for key, index in latest_index.items()}, late)


def _iteration(result: dict[str, Any]) -> float:
    return result.get("training_iteration") or 0


def _check_not_behind(record: Record, recorded: int, trial: Trial, settings: Settings) -> None:
    """Every report is recorded before Tune sees it, so a record that knows less has been cut."""
    progress, value = read_report(flatten_dict(trial.last_result), settings)
    if progress is None or value is None or record.settings.get("restarts"):
        return
    clock = Clock(record.settings.get("offset", 0), record.settings.get("unit", 1))
    if clock.step(progress) > recorded:
        raise DamagedRecordError(f"DABO's record lacks reports of {trial}")


def resume(recovered: Recovered, ledger: Ledger, pool: Pool, tune: Controller | None) -> None:
    """Rebuild the study, with every trial that can go on waiting for it."""
    going_on = not ledger.record.settings["complete"]
    for index, trial in recovered.trials.items():
        known = ledger.record.trials[index]
        _reinstate(trial.config, known.config, ray_internals.unresolved_config(trial))
        if tune is not None:
            _catch_up(trial, known.checkpoints, recovered.late_reports.get(index, []))
            tune.changed(trial)
        revivable = trial.status == Trial.PENDING or (tune and known.fate != "failed")
        if known.fate and not known.final and going_on and revivable:
            ledger.reopen(index)
            if tune is not None:
                tune.park(trial)
                tune.reopen_search()
        pool.bind(index, trial)
    ledger.replay({index: pool.study_config(trial) for index, trial in recovered.trials.items()})
    for index in range(len(ledger.record.trials)):
        if index not in recovered.trials:
            reason = "it was created just before a crash, and Tune's snapshot did not hold it"
            ledger.end(index, "killed", reason, final=True)


def _reinstate(config: Any, recorded: Any, unresolved: dict[str, Any]) -> None:
    """Tune calls `sample_from` functions anew on a restore, though the checkpoint is the old."""
    for key in unresolved.keys() & recorded.keys():
        if isinstance(unresolved[key], dict) and isinstance(recorded[key], dict):
            _reinstate(config[key], recorded[key], unresolved[key])
        elif ray_internals.is_function(unresolved[key]) and not literals.objects_in(recorded[key]):
            config[key] = recorded[key]


def _catch_up(trial: Trial, checkpoints: dict[int, str], reports: list[Event]) -> None:
    """Replay into the trial what it did after the snapshot, so that none of it is done again."""
    stamp = {"trial_id": trial.trial_id, "config": trial.config, "done": False}
    rows = [{**report["result"], **stamp, "timestamp": int(report["time"])} for report in reports]
    saved = trial.latest_checkpoint_result
    saved_at, reported_at = _iteration(saved.metrics) if saved else 0, _iteration(trial.last_result)
    for report, row in zip(reports, rows, strict=True):
        if _iteration(row) > reported_at:
            trial.update_last_result(dict(row))
        name = checkpoints.get(report["step"])
        if name and _iteration(row) > saved_at and _exists(trial, name):
            ray_internals.register_checkpoint(trial, name, {**row, "checkpoint_dir_name": name})
    if rows and (trial.status == Trial.PENDING or _iteration(rows[-1]) > reported_at):
        trial_logs.append_missing_rows(trial, rows)


def _exists(trial: Trial, name: str) -> bool:
    info = trial.storage.storage_filesystem.get_file_info(f"{trial.path}/{name}")
    return bool(info.type != fs.FileType.NotFound)
