"""Deletes the checkpoints that can no longer be needed, for `delete_checkpoints=True`."""

import math
from contextlib import suppress
from pathlib import PurePosixPath

from ray.tune.experiment import Trial

from dabo._history.state import State
from dabo._ray.trials import forget_checkpoints
from dabo.errors import warn


class Cleaner:
    """Kept: the checkpoint of the run's best step, and the latest of each trial that finished or
    can still go on. Tune ranks by last value, so the best killed trial by that keeps its too."""

    def __init__(self, state: State, trials: dict[int, Trial]) -> None:
        self._state, self._trials = state, trials
        self._best_holder: int | None = None
        self._best_killed: tuple[float, int | None] = (math.inf, None)
        self._affected: set[int | None] = set()

    def sweep(self, index: int) -> list[int]:
        """Clean up after a change to this trial. Returns the trials that were looked at."""
        state, affected = self._state, self._affected
        affected |= {index, self._best_holder}
        trial = state.trials[index]
        if self._is_dead(index) and trial.reports:
            loss = trial.reports[-1].value * state.sign
            if -math.inf < loss < self._best_killed[0]:
                affected.add(self._best_killed[1])
                self._best_killed = (loss, index)
        self._best_holder = state.own_incumbent.trial if state.own_incumbent else None
        if self._best_may_be_withdrawn():
            return []
        swept = [each for each in affected if each is not None and each in self._trials]
        affected.clear()
        for each in swept:
            self._delete_unneeded(each)
        return swept

    def _best_may_be_withdrawn(self) -> bool:
        """Whether a constrained metric of the best report is still to come."""
        state, best = self._state, self._state.own_incumbent
        if not (best and state.settings.late_metrics):
            return False
        trial = state.trials[best.trial]
        lacks = not all(trial.has_own(each.metric) for each in state.constraints)
        return lacks and trial.fate is None and best.step == trial.step

    def _is_dead(self, index: int) -> bool:
        trial = self._state.trials[index]
        return trial.final and trial.fate in ("killed", "diverged")

    def _delete_unneeded(self, index: int) -> None:
        trial, best = self._trials[index], self._state.own_incumbent
        keep: set[str | None] = set()
        if trial.checkpoint and (not self._is_dead(index) or index == self._best_killed[1]):
            keep.add(PurePosixPath(trial.checkpoint.path).name)
        if best and best.trial == index:
            keep.add(self._state.trials[index].checkpoints.get(best.step))
        for checkpoint in forget_checkpoints(trial, keep.__contains__):
            try:
                with suppress(FileNotFoundError):
                    checkpoint.filesystem.delete_dir(checkpoint.path)
            except OSError as error:
                warn(f"could not delete a checkpoint: {error}")
