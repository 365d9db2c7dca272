"""Where a trial can be paused without losing work."""

import math
from collections import Counter

from ray.tune import Trainable
from ray.tune.experiment import Trial
from ray.tune.trainable import FunctionTrainable

from dabo.schedulers.tune.clock import Result
from dabo.schedulers.tune.ledger import Ledger
from dabo.schedulers.tune.restarts import RestartDetector
from dabo.schedulers.tune.settings import Settings, warn

_HOW = "see docs/resumable.md, or pass pause=False to silence this"
_REPORTS_BEFORE_WARNING = 50
_CHECKPOINTS_PER_TRIAL = 3
_FEW_REPORTS = 3
_LITTLE_TO_LOSE = 0.25


def overrides(trainable: type, method: str) -> bool:
    return getattr(trainable, method) is not getattr(Trainable, method)


class PauseGuard:
    def __init__(self, settings: Settings, ledger: Ledger, trainable: type, allowed: bool) -> None:
        self._ledger = ledger
        self._time_attr = settings.time_attr
        self._is_function = issubclass(trainable, FunctionTrainable)
        self._enabled = settings.pause and allowed and not self.restarts
        self._detector = RestartDetector(settings.time_attr, str(settings.mode))
        self._since_checkpoint: Counter[int] = Counter()
        self._interval = 0
        """Reports from one checkpoint to the next, as last seen."""
        self._warned = False
        self._saves_midway = not self._is_function or any(
            min(trial.checkpoints, default=math.inf) < trial.step for trial in ledger.record.trials
        )
        """False while every checkpoint may be a final model, which the function never loads."""
        self._lags: dict[int, float] = {}
        if not all(overrides(trainable, name) for name in ("save_checkpoint", "load_checkpoint")):
            self._saves_midway = False
            self.warn_if_stop_only()

    @property
    def restarts(self) -> bool:
        return bool(self._ledger.record.settings.get("restarts"))

    def observe(self, index: int, value: float | None, result: Result) -> None:
        self._saves_midway |= bool(self._ledger.record.trials[index].checkpoints)
        self._since_checkpoint[index] += 1
        if result.get("should_checkpoint"):
            self._interval = self._since_checkpoint.pop(index)
        elif self._since_checkpoint[index] >= _REPORTS_BEFORE_WARNING:
            self.warn_if_stop_only()
        if self._enabled and value is not None and self._detector.observe(index, value, result):
            self._enabled = False
            self._ledger.note(restarts=True)
            warn(
                "a resumed trial started over: the trainable saves checkpoints but never loads "
                f"them. From now on trials are only continued or stopped, never paused ({_HOW})"
            )

    def true_progress(self, index: int, trial: Trial, progress: float, result: Result) -> float:
        """`training_iteration` keeps rising when a trial starts over; this takes that out."""
        if self._time_attr != "training_iteration" or not self.restarts:
            return progress
        lag = progress - result.get("iterations_since_restore", progress)
        limit = trial.stopping_criterion.get(self._time_attr)
        if limit is not None and lag != self._lags.get(index, 0):
            limit += lag - self._lags.get(index, 0)
            trial.stopping_criterion = {**trial.stopping_criterion, self._time_attr: limit}
        self._lags[index] = lag
        return progress - lag

    def can_save(self, result: Result) -> bool:
        # `has_checkpoint()` lags by a report, and an older checkpoint would roll the trial back.
        return self._enabled and (not self._is_function or bool(result.get("should_checkpoint")))

    def can_pause(self, index: int, result: Result) -> bool:
        """Until a function has shown that it loads, only trials with little to lose are paused."""
        if not self.can_save(result) or not self._saves_midway:
            return False
        trial = self._ledger.record.trials[index]
        few = _LITTLE_TO_LOSE * self._ledger.reports_per_trial(index)
        little_to_lose = (
            len(trial.checkpoints) == 1
            or len(trial.reports) <= _FEW_REPORTS
            or len(trial.reports) <= few < math.inf
        )
        return little_to_lose or self._detector.trusts or not self._is_function

    def should_wait(self, index: int, result: Result) -> bool:
        """Whether to put the decision off by a report, to reach a checkpoint or settle a doubt."""
        if not self._enabled:
            return False
        if self._detector.suspects(index):
            return True
        if self.can_save(result):
            return not self._saves_midway
        due = self._saves_midway and self._since_checkpoint[index] < self._interval
        reports = self._ledger.reports_per_trial(index)
        return due and self._interval * _CHECKPOINTS_PER_TRIAL <= reports

    def paused(self, index: int) -> None:
        self._detector.paused(index)

    def warn_if_stop_only(self) -> None:
        if self._enabled and not self._saves_midway and not self._warned:
            self._enabled = self._is_function  # a function may yet report a checkpoint
            self._warned = True
            warn(
                "the trainable saves no checkpoints as it trains, so trials are only continued or "
                f"stopped, never paused ({_HOW})"
            )
