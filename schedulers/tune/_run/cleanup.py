"""Which checkpoints are deleted. Those of the winner, and of the whole front, never are."""

from contextlib import suppress

from ray.tune.experiment import Trial

from dabo._history.events import Discarded
from dabo._ray.trials import beyond_limit, forget_checkpoints, name_of
from dabo._scheduling.search import Search
from dabo.errors import warn


class Cleaner:
    """It applies Tune's `num_to_keep` in Tune's place. If `thorough`, all that is left of a trial
    is its latest checkpoint, and that only if it has finished or can go on."""

    def __init__(self, search: Search, trials: dict[int, Trial], *, thorough: bool) -> None:
        self._search, self._state = search, search.state
        self._trials, self._thorough = trials, thorough
        self._kept: set[tuple[int, int]] = set()

    def sweep(self, index: int) -> list[int]:
        """Clean up after a change to this trial. Returns the trials that were looked at."""
        if index not in self._trials or not (self._thorough or self._kept or self._excess(index)):
            return []
        before, self._kept = self._kept, self._state.scoreboard.steps_to_keep()
        swept = [
            each
            for each in {index, *(trial for trial, _ in before - self._kept)}
            if each in self._trials
        ]
        for each in swept:
            self._delete_unneeded(each)
        return swept

    def _excess(self, index: int) -> set[str]:
        return beyond_limit(self._trials[index])

    def _delete_unneeded(self, index: int) -> None:
        trial, known = self._trials[index], self._state.trials[index]
        needed = {known.checkpoints.get(step) for own, step in self._kept if own == index}
        excess = self._excess(index)
        if trial.checkpoint and not (known.final and known.fate in ("killed", "diverged")):
            # Once the run has ended, Tune takes the winning checkpoint for the latest.
            needed |= {name_of(trial.checkpoint), max(known.checkpoints.values(), default=None)}

        def keep(name: str) -> bool:
            return name in needed or not (self._thorough or name in excess)

        for checkpoint in forget_checkpoints(trial, keep):
            for step in [s for s, name in known.checkpoints.items() if name == name_of(checkpoint)]:
                self._search.log(Discarded(index, step))
            try:
                with suppress(FileNotFoundError):
                    checkpoint.filesystem.delete_dir(checkpoint.path)
            except OSError as error:
                warn(f"could not delete a checkpoint: {error}")
