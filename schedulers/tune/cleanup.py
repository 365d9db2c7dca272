"""Deletes the checkpoints that can no longer be needed, for `delete_checkpoints=True`."""

import math
from contextlib import suppress
from pathlib import PurePosixPath

from dabo.schedulers.tune import ray_internals
from dabo.schedulers.tune.ledger import Ledger
from dabo.schedulers.tune.pool import Pool
from dabo.schedulers.tune.settings import warn


class Cleaner:
    """Kept: the checkpoint of the run's best step, and the latest of each trial that finished or
    can still go on. Tune ranks by last value, so the best killed trial by that keeps its too."""

    def __init__(self, ledger: Ledger, pool: Pool) -> None:
        self._ledger, self._pool = ledger, pool
        self._best_holder: int | None = None
        self._best_killed: tuple[float, int | None] = (math.inf, None)

    def sweep(self, index: int) -> list[int]:
        """Clean up after a change to this trial. Returns the trials that were looked at."""
        ledger, affected = self._ledger, {index, self._best_holder}
        trial = ledger.record.trials[index]
        if self._is_dead(index) and trial.reports:
            loss = trial.reports[-1].value * (1 if ledger.settings.mode == "min" else -1)
            if -math.inf < loss < self._best_killed[0]:
                affected.add(self._best_killed[1])
                self._best_killed = (loss, index)
        self._best_holder = ledger.best[1] if ledger.best else None
        swept = [each for each in affected if each is not None and each in self._pool.trials]
        for each in swept:
            self._delete_unneeded(each)
        return swept

    def _is_dead(self, index: int) -> bool:
        trial = self._ledger.record.trials[index]
        return trial.final and trial.fate in ("killed", "diverged")

    def _delete_unneeded(self, index: int) -> None:
        trial, best = self._pool.trials[index], self._ledger.best
        keep: set[str | None] = set()
        if trial.checkpoint and (not self._is_dead(index) or index == self._best_killed[1]):
            keep.add(PurePosixPath(trial.checkpoint.path).name)
        if best and best[1] == index:
            keep.add(self._ledger.record.trials[index].checkpoints.get(best[2]))
        for checkpoint in ray_internals.forget_checkpoints(trial, keep.__contains__):
            try:
                with suppress(FileNotFoundError):
                    checkpoint.filesystem.delete_dir(checkpoint.path)
            except OSError as error:
                warn(f"could not delete a checkpoint: {error}")
