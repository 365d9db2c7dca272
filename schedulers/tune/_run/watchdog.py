"""Notices the two ways in which a run goes wrong in silence."""

import math
import time
from collections.abc import Iterable

from ray.tune.experiment import Trial

from dabo._ray.trials import has_reported
from dabo.errors import warn
from dabo.schedulers.tune.settings import Objective

SILENT_SECONDS = 20.0
SILENT_STEPS = 20
"""A trial is named once it has been silent for both of these."""
FIRST_REPORT_SECONDS = 120.0
"""The same, before any trial has reported."""
_LONGEST_TURN = 2.0
"""Seconds. For the rest of a longer turn of Tune's loop, no report could have been heard."""


class Watchdog:
    def __init__(self, objective: Objective, timeout: float | None = None) -> None:
        self._objective, self._timeout = objective, timeout
        self._heard: dict[Trial, float] = {}
        """When each running trial last reported, or else was first seen to run."""
        self._longest: dict[Trial, float] = {}
        """Each one's longest wait for a report but the first, which includes its set-up."""
        self._longest_of_all, self._checked = -math.inf, 0.0
        self._named: set[Trial] = set()
        self._said_too_short = False
        self._listened, self._read_at = 0.0, time.monotonic()

    def _now(self) -> float:
        """A clock that stands still while the driver is held up."""
        before, self._read_at = self._read_at, time.monotonic()
        self._listened += min(self._read_at - before, _LONGEST_TURN)
        return self._listened

    def hear(self, trial: Trial, progress: float | None) -> None:
        now = self._now()
        wait, self._heard[trial] = now - self._heard.get(trial, now), now
        self._longest_of_all = max(self._longest_of_all, wait)
        is_first = trial not in self._longest
        self._longest[trial] = 0.0 if is_first else max(self._longest[trial], wait)
        max_t, key = self._objective.max_t, self._objective.time_attr
        too_short = max_t and progress is not None and progress >= max_t
        if too_short and not has_reported(trial) and not self._said_too_short:
            self._said_too_short = True
            warn(
                f"a trial's first report has {key}={progress:g}, so max_t={max_t:g} ends it at "
                f"once. Give max_t in units of time_attr={key!r}, or set time_attr to another key"
            )

    def check(self, trials: Iterable[Trial]) -> list[tuple[Trial, Exception]]:
        """Returns those that have timed out."""
        if (now := self._now()) - self._checked < 1:
            return []
        self._checked = now
        self._heard = {t: self._heard.get(t, now) for t in trials if t.status == Trial.RUNNING}
        self._longest = {t: wait for t, wait in self._longest.items() if t in self._heard}
        if limit := self._timeout:
            late = [trial for trial, heard in self._heard.items() if now - heard > limit]
            self._heard = {
                trial: heard for trial, heard in self._heard.items() if trial not in late
            }
            error = TimeoutError(f"it was silent for over {limit:g} s, which is trial_timeout_s")
            return [(trial, error) for trial in late]
        for trial, heard in self._heard.items():
            step = self._longest.get(trial) or self._longest_of_all
            patience = (
                max(SILENT_SECONDS, SILENT_STEPS * step) if step >= 0 else FIRST_REPORT_SECONDS
            )
            if now - heard > patience and trial not in self._named:
                self._named.add(trial)
                though = f", though a step has taken at most {step:.2g} s" * (step >= 0)
                warn(
                    f"{trial} has not reported for {now - heard:.0f} s{though}. The run cannot end "
                    f"while it hangs: end its process ({trial.temporary_state.location}), or set "
                    "trial_timeout_s"
                )
        return []
