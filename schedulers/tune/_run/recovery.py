"""After a restore: brings Tune's snapshot up to the record, or rebuilds a damaged record."""

from collections import defaultdict
from typing import Any

from pyarrow import fs
from ray.tune.experiment import Trial
from ray.tune.utils import flatten_dict

from dabo._history.events import Reopened, Reported, Requested
from dabo._history.state import State
from dabo._ray.controller import Controller
from dabo._ray.trials import has_reported, register_checkpoint
from dabo._scheduling.search import Search
from dabo._space.baseline import agrees
from dabo.errors import DaboError
from dabo.record import DamagedRecordError, read_record
from dabo.schedulers.tune._run import trial_logs
from dabo.schedulers.tune._run.backend import ControllingBackend, TuneBackend
from dabo.schedulers.tune._run.ranking import offer_checkpoint
from dabo.schedulers.tune._run.reports import Clock, read_report, replay
from dabo.schedulers.tune.settings import Settings


def recover(
    filesystem: fs.FileSystem, experiment: str, trials: list[Trial], settings: Settings
) -> State:
    state = read_record(experiment, filesystem)
    for key in ("metric", "mode", "time_attr", "constraints", "repeat", "objectives"):
        implied = key == "repeat" and state.settings.repeat_implied and not settings.repeat
        if (began := getattr(state.settings, key)) != getattr(settings, key) and not implied:
            raise DaboError(
                f"this experiment ran with {key}={began!r}, not "
                f"{getattr(settings, key)!r}: restore it with the same, or start a new one"
            )
    # Every report is recorded before Tune sees it, so a record that knows less has been cut.
    steps = {trial.id: trial.step for trial in state.trials if not trial.earlier}
    for trial in [] if state.settings.restarts else trials:
        progress, value = read_report(flatten_dict(trial.last_result), settings)
        reached = 0 if progress is None or value is None else Clock.of(state).step(progress)
        if reached > steps.get(trial.trial_id, 0):
            raise DamagedRecordError(f"DABO's record lacks reports of {trial}")
    return state


def resume(
    search: Search, backend: TuneBackend, tune: Controller | None, trials: list[Trial]
) -> list[int]:
    """Match Tune's trials with the record's, and have each that can go on wait for its turn.

    Returns those that `resume_errored` or `restart_errored` has brought back, which go first.
    """
    state, reports = search.state, defaultdict(list)
    for event in state.events:
        if isinstance(event, Reported):
            reports[event.trial].append(event)
    recorded = dict(backend.indices)
    matched = {backend.index(trial): trial for trial in trials}
    reruns = [
        index
        for index, trial in matched.items()
        if trial.status == Trial.PENDING
        and (trial.trial_id not in recorded or state.trials[index].fate == "failed")
    ]
    if reruns:
        search.configure(complete=False)
    for index in recorded.values():
        known, trial = state.trials[index], matched.get(index)
        if trial is None and (known.fate == "failed" or not backend.can_make(index)):
            search.end(index, "killed", "Tune's snapshot did not hold it, so it could not go on")
            continue
        if trial is None and known.starts and tune and isinstance(backend, ControllingBackend):
            tune.admit(trial := backend.make(index))
        revivable = (trial and trial.status == Trial.PENDING) or (tune and known.fate != "failed")
        reopens = known.fate and not known.final and not state.settings.complete and revivable
        if trial and tune and isinstance(backend, ControllingBackend):
            backend.reinstate(index, trial)
            offer_checkpoint(state, index, trial)  # it goes on from its latest
            _catch_up(trial, known.checkpoints, reports[index])
            tune.changed(trial)
            if reopens:
                tune.park(trial)
        if reopens:
            search.log(Reopened(index))
        search.give_back(index, failed=False)
        search.settle(index)
        if trial:
            backend.bind(index, trial)
    for index in reruns:
        search.log(Requested(index))
    return reruns


def rebuild(search: Search, settings: Settings, backend: TuneBackend, trials: list[Trial]) -> None:
    """Make a new record from the trials' logs."""
    if settings.repeat:
        raise DaboError("a run with repeat cannot be restored without its record: start a new one")
    for trial in trials:
        rows = trial_logs.read_rows(trial.storage.storage_filesystem, str(trial.path))
        index = backend.index(trial)
        if rows:
            trial_logs.append_missing_rows(trial, [])
        rows += [trial.last_result] * has_reported(trial)
        replay(search, settings, index, map(flatten_dict, rows))
    if baselines := [trial for trial in trials if agrees(settings.baseline, trial.config)]:
        search.configure(baseline=backend.index(baselines[0]))
    ended = [backend.index(trial) for trial in trials if trial.status == Trial.TERMINATED]
    steps = {index: search.state.trials[index].step for index in ended}
    full_length = search.state.settings.max_t or max(steps.values(), default=0)
    for index, step in steps.items():
        if step and step >= full_length:
            search.finish(index)


def _iteration(result: dict[str, Any]) -> float:
    return result.get("training_iteration") or 0


def _catch_up(trial: Trial, checkpoints: dict[int, str], reports: list[Reported]) -> None:
    """Replay into the trial what it did after the snapshot, so that none of it is done again."""
    reported_at = _iteration(trial.last_result)
    reports = [report for report in reports if _iteration(report.result or {}) >= reported_at]
    stamp = {"trial_id": trial.trial_id, "config": trial.config, "done": False}
    rows = [{**(report.result or {}), **stamp, "timestamp": int(report.time)} for report in reports]
    saved = trial.latest_checkpoint_result
    saved_at = _iteration(saved.metrics) if saved else 0
    for report, row in zip(reports, rows, strict=True):
        if _iteration(row) > reported_at:
            trial.update_last_result(dict(row))
        name = checkpoints.get(report.step)
        if name and _iteration(row) > saved_at and _exists(trial, name):
            register_checkpoint(trial, name, {**row, "checkpoint_dir_name": name})
    if rows and (trial.status == Trial.PENDING or _iteration(rows[-1]) > reported_at):
        trial_logs.append_missing_rows(trial, rows)


def _exists(trial: Trial, name: str) -> bool:
    info = trial.storage.storage_filesystem.get_file_info(f"{trial.path}/{name}")
    return bool(info.type != fs.FileType.NotFound)
