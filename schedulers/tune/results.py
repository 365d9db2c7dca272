"""What can be done with a run from its folder alone, with no scheduler object at hand."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

from pyarrow import fs
from ray.tune import Checkpoint

from dabo._history.durations import duration_text
from dabo._history.events import Configured
from dabo._history.scoreboard import Best
from dabo._ray.trials import placeholders_in
from dabo._space.space import Space
from dabo._storage.run_record import Journal, locate
from dabo.errors import DaboError
from dabo.forecast import Forecast
from dabo.record import Record, read_record
from dabo.schedulers.tune._run.reports import Clock, budget_settings
from dabo.schedulers.tune.settings import checked_budget


@dataclass(frozen=True)
class BestStep:
    trial_id: str
    config: dict[str, Any]
    step: float
    """In `time_attr` units."""
    value: float
    checkpoint: Checkpoint | None = field(compare=False)
    """The one saved at that step; None if there was none, or it has been deleted."""
    metrics: dict[str, Any] = field(compare=False)
    """The other metrics of that report."""
    retrained: Forecast | None = field(compare=False)
    """Its value at that step, if its configuration is trained again."""


def best_step(
    experiment: str | os.PathLike[str], filesystem: fs.FileSystem | None = None
) -> BestStep | None:
    """A run's winner, or None if no report counts: none is feasible, say."""
    filesystem, path = locate(experiment, filesystem)
    record = read_record(path, filesystem)
    if not (record.has_value or record.constraints):
        raise DaboError(f"no trial in {path} has reported a finite {record.settings.metric!r}")
    return _with_checkpoint(record.winner, record, filesystem, path) if record.winner else None


def best_front(
    experiment: str | os.PathLike[str], filesystem: fs.FileSystem | None = None
) -> list[BestStep]:
    """The reports of a run that no other beats on every objective, its winner first."""
    filesystem, path = locate(experiment, filesystem)
    record = read_record(path, filesystem)
    return [_with_checkpoint(best, record, filesystem, path) for best in record.front]


def _with_checkpoint(best: Best, record: Record, filesystem: fs.FileSystem, path: str) -> BestStep:
    trial, checkpoint = record.trials[best.trial], None
    if name := trial.checkpoints.get(best.step):
        folder = f"{path}/{trial.folder}/{name}"
        if filesystem.get_file_info(folder).type != fs.FileType.NotFound:
            checkpoint = Checkpoint(folder, filesystem)
    step = record.progress(best.step)
    return BestStep(
        trial.id, best.config, step, best.value, checkpoint, best.metrics, best.retrained
    )


def set_budget(
    experiment: str | os.PathLike[str],
    budget: float | str | timedelta,
    filesystem: fs.FileSystem | None = None,
) -> None:
    """Change a run's total budget: from its next report, or if it has stopped, its next restore."""
    total = checked_budget(budget)
    filesystem, path = locate(experiment, filesystem)
    record = read_record(path, filesystem)
    changes = budget_settings(total, clock := Clock.of(record))
    record.settings = replace(record.settings, **changes)
    if total is None or record.budget_spent:
        is_duration = isinstance(total, str)
        spent = duration_text(record.compute) if is_duration else f"{record.spent * clock.unit:g}"
        raise DaboError(
            f"budget is the run's total, of which {spent} is spent: give more than that"
        )
    amount = total if isinstance(total, str) else float(total)
    _reopen(filesystem, path, changes | {"budget_amount": amount})


def set_space(
    experiment: str | os.PathLike[str],
    changes: Mapping[str, Any],
    filesystem: fs.FileSystem | None = None,
) -> None:
    """Give some keys new domains: from a run's next report, or else from its next restore."""
    filesystem, path = locate(experiment, filesystem)
    settings, given = read_record(path, filesystem).settings, Space(changes)
    if settings.space is None:
        raise DaboError(
            f"the space of {path} is not on record: it must be in param_space, not in a searcher. "
            "If an earlier release ran it, restore it once first"
        )
    old = Space.from_json(settings.space)
    new = old.changed(given)
    if not given.is_plain or placeholders_in(old.to_json()) != placeholders_in(new.to_json()):
        raise DaboError(
            "a run's record holds no code, so set_space can change only keys whose old and new "
            "values are numbers, text or lists of them: no objects, and no sample_from"
        )
    if new.to_json() != old.to_json():
        history = (*settings.space_changes, given.to_json())
        _reopen(
            filesystem, path, {"space": new.to_json(), "space_changes": history, "proposes": True}
        )


def _reopen(filesystem: fs.FileSystem, path: str, changes: dict[str, Any]) -> None:
    changes = changes | {"complete": False}
    if not Journal(filesystem, path, fresh=False).write([Configured(changes, time=time.time())]):
        raise DaboError(f"could not write to the record in {path}")


def reopen(experiment: str | os.PathLike[str], changes: dict[str, Any]) -> None:
    """Let the next restore go on, with these `changes` to the record's settings."""
    _reopen(*locate(experiment, None), changes)
