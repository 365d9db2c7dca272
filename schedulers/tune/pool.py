"""Tune's trials by their index in the study, and how many unstarted ones to keep on hand."""

from collections import Counter
from pathlib import Path
from typing import Any

from ray.tune import PlacementGroupFactory
from ray.tune.experiment import Trial
from ray.tune.search import BasicVariantGenerator

from dabo.schedulers.tune import ray_internals
from dabo.schedulers.tune.ledger import Ledger
from dabo.schedulers.tune.searcher import DABOSearcher

_ENDLESS = 2**62
_LARGEST = 1000
_ENDLESS_POOL = 256
_CHOICES_PER_START = 12
_FIRST_SUGGESTIONS = 4


def own_searcher(controller: Any) -> DABOSearcher | None:
    searchers = ray_internals.searchers(controller)
    return next((each for each in searchers if isinstance(each, DABOSearcher)), None)


class Pool:
    def __init__(self, controller: Any, ledger: Ledger, searcher: DABOSearcher | None) -> None:
        self.trials: dict[int, Trial] = {}
        self.unstarted: set[int] = set()
        self.shapes: Counter[PlacementGroupFactory] = Counter()
        """The resources that live trials ask for."""
        self.searcher = searcher
        total = controller.search_alg.total_samples
        self.samples = total if total < _ENDLESS else None
        self._ledger = ledger
        self._indices: dict[str, int] = {}
        self._adaptive = not isinstance(controller.search_alg, BasicVariantGenerator)
        self._asked_for = ray_internals.samples_asked_for(controller)
        self._lessons = 0

    def __contains__(self, trial: Trial) -> bool:
        return trial.trial_id in self._indices

    def index(self, trial: Trial) -> int:
        """The trial's index; one not seen before joins the study."""
        if trial not in self:
            trial.init_local_path()
            required = self._ledger.settings.start_all or len(self.trials) < self._asked_for
            names = (trial.trial_id, str(trial), str(trial.relative_logdir))
            seen_as = self.study_config(trial)
            self.bind(
                self._ledger.add(names, trial.config, required=required, seen_as=seen_as), trial
            )
        return self._indices[trial.trial_id]

    def study_config(self, trial: Trial) -> dict[str, Any]:
        return ray_internals.unresolved_config(trial) if self.searcher else trial.config

    def bind(self, index: int, trial: Trial) -> None:
        self.trials[index], self._indices[trial.trial_id] = trial, index
        known = self._ledger.record.trials[index]
        self.shapes[trial.placement_group_factory] += 1
        if not known.reports:
            self.unstarted.add(index)
        if not known.reports and not ray_internals.has_reported(trial):
            # Tune's results warn of every trial that has no log.
            Path(str(trial.local_path), "result.json").touch()

    def ended(self, index: int) -> None:
        self.unstarted.discard(index)
        self._lessons += bool(self._ledger.record.trials[index].reports)
        self.shapes -= Counter([self.trials[index].placement_group_factory])

    def shortfall(self, *, stalled: bool) -> int:
        """How many trials to draw. `stalled`: the study wants none of those on hand."""
        if self.searcher:
            return 0
        size = _LARGEST if self.samples else self._endless_size()
        if self._adaptive and not stalled:
            # A searcher learns only from trials that have ended, so it is asked little at first.
            size = min(size, _FIRST_SUGGESTIONS + self._lessons)
        missing = size - len(self.unstarted)
        # Each refill costs a snapshot, so a large pool is topped up in batches.
        return missing if missing > 0 and (self._adaptive or missing >= size // 8) else 0

    def _endless_size(self) -> int:
        """The best samples start first, so a pool of fixed size would soon hold only rejects."""
        started = len(self.trials) - len(self.unstarted)
        return min(max(_ENDLESS_POOL, _CHOICES_PER_START * started), _LARGEST)
