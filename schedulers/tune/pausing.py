"""Where a trial can be paused without losing work."""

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
        self._saves = not self._is_function or any(t.checkpoints for t in ledger.record.trials)
        self._lags: dict[int, float] = {}
        if not all(overrides(trainable, name) for name in ("save_checkpoint", "load_checkpoint")):
            self._saves = False
            self.warn_if_stop_only()

    @property
    def restarts(self) -> bool:
        return bool(self._ledger.record.settings.get("restarts"))

    def observe(self, index: int, value: float | None, result: Result) -> None:
        self._since_checkpoint[index] += 1
        if result.get("should_checkpoint"):
            self._saves, self._interval = True, self._since_checkpoint.pop(index)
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

    def can_pause(self, result: Result) -> bool:
        # `has_checkpoint()` lags by a report, and an older checkpoint would roll the trial back.
        return self._enabled and (not self._is_function or bool(result.get("should_checkpoint")))

    def should_wait(self, index: int, result: Result) -> bool:
        """Whether to put the decision off: a checkpoint is near, or a restart is in question."""
        if not self._enabled:
            return False
        if self._detector.suspects(index):
            return True
        if self.can_pause(result) or self._since_checkpoint[index] >= self._interval:
            return False
        return self._interval * _CHECKPOINTS_PER_TRIAL <= self._ledger.reports_per_trial(index)

    def paused(self, index: int) -> None:
        self._detector.paused(index)

    def warn_if_stop_only(self) -> None:
        if self._enabled and not self._saves:
            self._enabled = self._is_function  # a function may yet report a checkpoint
            self._saves = True
            warn(
                "the trainable saves no checkpoints, so trials are only continued or stopped, "
                f"never paused ({_HOW})"
            )
