"""Separates what a step costs from what it costs to report it, or to give a trial a worker."""

import statistics
import time
from collections import deque

_REMEMBERED = 15
_REMEMBERED_REPORTS = 100


class Stopwatch:
    """A function's first report after a start also pays for its set-up: imports, data and the
    checkpoint. That part is learned from how much shorter the second report is."""

    def __init__(self) -> None:
        self._started: dict[int, float | None] = {}
        self._first_seconds: dict[int, float] = {}
        self._waits: deque[float] = deque(maxlen=_REMEMBERED)
        self._setups: deque[float] = deque(maxlen=_REMEMBERED)
        self._last_reports: dict[int, float] = {}
        self._gaps: deque[float] = deque(maxlen=_REMEMBERED_REPORTS)

    @property
    def report_seconds(self) -> float:
        """How long a worker waits after a report. A mean, as only some reports need a decision."""
        return statistics.fmean(self._gaps) if self._gaps else 0.0

    @property
    def switch_seconds(self) -> float:
        return _typical(self._waits) + _typical(self._setups)

    def start(self, trial: int, *, typical: bool) -> None:
        """`typical` is false where later switches will cost less, as they reuse the worker."""
        self._started[trial] = time.monotonic() if typical else None
        self._first_seconds.pop(trial, None)

    def queueing(self, trial: int) -> None:
        """The wait for a node or for another job's resources is no cost of switching."""
        if self._started.get(trial):
            self._started[trial] = time.monotonic()

    def lap(self, trial: int, reported: float | None) -> float | None:
        """The seconds of training in a report that Tune timed at `reported`."""
        if reported is None:
            return None
        now = time.monotonic()
        previous, self._last_reports[trial] = self._last_reports.get(trial), now
        if trial in self._started:
            if (began := self._started.pop(trial)) is None:
                return None
            self._waits.append(max(0, now - began - reported))
            self._first_seconds[trial] = reported
            return max(reported - _typical(self._setups), reported / 10)
        if previous is not None:
            self._gaps.append(max(0, now - previous - reported))
        if trial in self._first_seconds:
            self._setups.append(max(0, self._first_seconds.pop(trial) - reported))
        return reported


def _typical(seconds: deque[float]) -> float:
    return statistics.median_low(seconds) if seconds else 0.0
