"""What can be done with a run from its folder alone, with no scheduler object at hand."""

import os
import time
from dataclasses import dataclass
from typing import Any

from pyarrow import fs
from ray.tune import Checkpoint

from dabo._history.events import Configured
from dabo._storage.run_record import Journal, locate
from dabo.errors import DaboError
from dabo.record import read_record
from dabo.schedulers.tune._run.reports import Clock
from dabo.schedulers.tune.settings import require_positive


@dataclass(frozen=True)
class BestStep:
    trial_id: str
    config: dict[str, Any]
    step: float
    """In `time_attr` units."""
    value: float
    checkpoint: Checkpoint | None
    """The one saved at that step; None if there was none, or it has been deleted."""


def best_step(
    experiment: str | os.PathLike[str], filesystem: fs.FileSystem | None = None
) -> BestStep | None:
    """The best value at any step of any trial, or None if no report meets the constraints.

    Tune's `get_best_result` looks at last values, and knows nothing of constraints.
    """
    filesystem, path = locate(experiment, filesystem)
    record = read_record(path, filesystem)
    if (best := record.best()) is None:
        if record.constraints:
            return None
        raise DaboError(f"no trial in {path} has reported a finite {record.settings.metric!r}")
    trial, report = best
    checkpoint = None
    if name := trial.checkpoints.get(report.step):
        folder = f"{path}/{trial.folder}/{name}"
        if filesystem.get_file_info(folder).type != fs.FileType.NotFound:
            checkpoint = Checkpoint(folder, filesystem)
    return BestStep(trial.id, trial.config, record.progress(report.step), report.value, checkpoint)


def set_budget(
    experiment: str | os.PathLike[str], budget: float, filesystem: fs.FileSystem | None = None
) -> None:
    """Change a run's total budget: from its next report, or if it has stopped, its next restore."""
    require_positive("budget", budget)
    filesystem, path = locate(experiment, filesystem)
    record = read_record(path, filesystem)
    clock = Clock.of(record)
    if budget is None or clock.steps(budget) <= record.spent:
        raise DaboError(
            f"budget is the run's total, of which {record.spent * clock.unit:g} is spent: "
            "give more than that"
        )
    journal = Journal(filesystem, path, fresh=False)
    changes = {"budget_amount": float(budget), "budget": clock.steps(budget), "complete": False}
    if not journal.write([Configured(changes, time=time.time())]):
        raise DaboError(f"could not write to the record in {path}")
