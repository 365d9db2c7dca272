"""Where a trial can be paused without losing work."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from dabo._scheduling.restarts import RestartDetector
from dabo._scheduling.resume_harm import HarmDetector
from dabo._scheduling.search import Search
from dabo.errors import warn

Saving = Literal["with reports", "on request", "never"]
"""How a trainable saves checkpoints. A function says so with each report, or never does."""

_HOW = "see docs/resumable.md, or pass pause=False to silence this"
_REPORTS_BEFORE_WARNING = 50
_CHECKPOINTS_PER_TRIAL = 3
"""A decision waits for the next checkpoint only if a trial has at least this many."""
_UNPROVEN_REPORTS, _UNPROVEN_SHARE = 3, 0.25
"""Until a function has shown that it loads, it pauses only within these reports or this share."""


@dataclass(frozen=True)
class Result:
    """What a worker reports. The step or the value is None where it leaves that out."""

    step: int | None
    value: float | None
    seconds: float | None = None
    checkpoint: str | None = None
    """The name of one that was saved with it; empty if the name is not known yet."""
    since_start: int | None = None
    """Its number among the reports since the trial was last given a worker."""
    scalars: dict[str, Any] = field(default_factory=dict)
    running: float | None = None
    """All the seconds that it took. `seconds` leaves out the set-up."""
    gpus: float | None = None


class PauseGuard:
    def __init__(self, search: Search, saving: Saving, allowed: bool) -> None:
        self._search, self._state = search, search.state
        self._on_request = saving == "on request"
        settings = self._state.settings
        self._enabled = allowed and not (settings.restarts or settings.resumes_harm)
        self._detector, self._harm = (
            RestartDetector(settings.time_attr),
            HarmDetector(settings.sign),
        )
        self._paused: set[int] = set()
        self._since_checkpoint: Counter[int] = Counter()
        self._previous: dict[int, Result] = {}
        self._warned = False
        self._saves_midway = self._on_request or any(
            min(trial.checkpoints, default=math.inf) < trial.step for trial in self._state.trials
        )
        """False while every checkpoint may be a final model, which the function never loads."""
        self._could_have_saved = saving == "never"
        """False while every report may be a trial's last."""
        if saving == "never":
            self.warn_if_stop_only()
            self._enabled = False

    def paired(self, index: int, result: Result) -> Result:
        """Credit a checkpoint that comes in a report of its own to the value beside it."""
        previous = self._previous.pop(index, None)
        counts_reports = self._state.settings.time_attr == "training_iteration"
        if previous and (counts_reports or len({previous.step, result.step} - {None}) == 1):
            lacks_one = previous.value is not None and previous.checkpoint is None
            if lacks_one and result.value is None and result.checkpoint is not None:
                return replace(result, step=previous.step, since_start=previous.since_start)
            if previous.value is None and result.value is not None and result.checkpoint is None:
                result = replace(result, checkpoint=previous.checkpoint)
        self._previous[index] = result
        return result

    def observe(self, index: int, result: Result) -> None:
        self._saves_midway |= bool(self._state.trials[index].checkpoints)
        self._could_have_saved |= bool(self._state.trials[index].reports)
        self._since_checkpoint[index] += 1
        if result.checkpoint is not None:
            self._search.configure(checkpoint_interval=self._since_checkpoint.pop(index))
        elif self._since_checkpoint[index] >= _REPORTS_BEFORE_WARNING:
            self.warn_if_stop_only()
        if result.value is None or not (self._enabled or self._paused):
            return
        self._paused.discard(index)
        loss = self._state.sign * result.value
        if self._detector.observe(index, loss, result.scalars, result.since_start == 1):
            self._paused.clear()
            self._search.configure(restarts=True)
            self._stop_pausing(
                "a resumed trial started over: the trainable saves checkpoints but never loads them"
            )
            return
        if self._detector.trusts:
            self._search.configure(resumes_work=True)
        is_new = (result.step or 0) > self._state.trials[index].step
        watched = self._enabled and is_new and not self._detector.suspects(index)
        if watched and (harm := self._harm.observe(index, result.value, result.scalars)):
            self._search.configure(resumes_harm=True)
            self._stop_pausing(harm)

    def got_job(self, index: int) -> None:
        """Call it right after the decision, while its forecast is on hand."""
        if self._enabled and self._saves_midway:
            resumed = index in self._paused
            self._harm.expect(index, self._search.next_report(index), resumed=resumed)

    def _stop_pausing(self, cause: str) -> None:
        self._enabled = False
        warn(f"{cause}. From now on trials are only continued or stopped, never paused ({_HOW})")

    def can_save(self, result: Result) -> bool:
        # An older checkpoint would roll the trial back.
        return self._enabled and (self._on_request or result.checkpoint is not None)

    def can_pause(self, index: int, result: Result) -> bool:
        """Until a function has shown that it loads, only trials with little to lose are paused."""
        if not self.can_save(result) or not self._saves_midway:
            return False
        trial = self._state.trials[index]
        few = _UNPROVEN_SHARE * self._reports_per_trial(index)
        grace = self._state.settings.grace_period or 0
        little_to_lose = (
            len(trial.checkpoints) == 1
            or len(trial.reports) <= _UNPROVEN_REPORTS
            or trial.reports[-2].step < grace  # it could not be paused any sooner
            or len(trial.reports) <= few < math.inf
        )
        return little_to_lose or self._state.settings.resumes_work or self._on_request

    def should_wait(self, index: int, result: Result) -> bool:
        """Whether to put the decision off by a report, to reach a checkpoint or settle a doubt."""
        if not self._enabled:
            return False
        if self._detector.suspects(index):
            return True
        if self.can_save(result):
            return not self._saves_midway
        interval = self._state.settings.checkpoint_interval
        due = self._saves_midway and self._since_checkpoint[index] < interval
        frequent = interval * _CHECKPOINTS_PER_TRIAL
        return due and frequent <= self._reports_per_trial(index)

    def paused(self, index: int) -> None:
        self._paused.add(index)
        self._detector.paused(index)

    def warn_if_stop_only(self) -> None:
        if self._enabled and self._could_have_saved and not (self._saves_midway or self._warned):
            self._warned = True
            warn(
                "the trainable saves no checkpoints as it trains, so trials are only continued or "
                f"stopped, never paused ({_HOW})"
            )

    def _reports_per_trial(self, index: int) -> float:
        trial = self._state.trials[index]
        max_t = trial.length or self._state.settings.max_t
        return max_t * len(trial.reports) / trial.step if max_t and trial.reports else math.inf
