"""Which of a script's reports are its steps."""

import math
from collections import deque

from dabo.logs.printed import Metrics

COUNTERS = ("epoch", "step")
PLANNED = "#epochs"
"""In the reports of a framework that also says when each epoch ends."""
_RECENT_STEPS = 2
"""A rank that lags may repeat any of so many steps."""


class Steps:
    """Reports with the same epoch and step are one step, of which the first counts.

    Where `length` counts epochs, so does a step. Its value is then the epoch's last.
    """

    def __init__(self, time_attr: str | None, length: float | None) -> None:
        self._keys = [time_attr] if time_attr else list(COUNTERS)
        self._length = None if time_attr else length
        self._recent: deque[tuple[float | None, ...]] = deque(maxlen=_RECENT_STEPS)
        self._epoch: float | None = None
        self._lagging = False
        self._is_announced = False
        """Whether a framework says when the epoch of the held report ends."""
        self._is_over = False
        self._held: list[Metrics] = []

    def of(self, reports: list[Metrics]) -> list[Metrics]:
        return [step for report in reports for step in self._take(dict(report))]

    def end_epoch(self) -> list[Metrics]:
        self._is_over = self._is_announced
        return self.close() if self._is_announced else []

    def close(self) -> list[Metrics]:
        held, self._held = self._held, []
        return held

    def _take(self, report: Metrics) -> list[Metrics]:
        planned, place = report.pop(PLANNED, None), tuple(map(report.get, self._keys))
        if place in self._recent and any(counter is not None for counter in place):
            return []
        self._recent.append(place)
        epoch = report.get("epoch", math.nan)
        counts_epochs = planned == self._length if planned else epoch % 1 == 0
        if not (self._length and counts_epochs and math.isfinite(epoch)):
            return [*self.close(), report]
        previous, self._epoch = self._epoch, math.ceil(round(epoch, 6))
        if planned:
            ended = self.close() if previous != self._epoch else []
            self._is_over &= previous == self._epoch
            self._held, self._is_announced = [report] * (not self._is_over), True
            return ended
        if previous == self._epoch:
            # Only now is it known to report within epochs, and this one has had its step.
            self._lagging, self._held = (
                True,
                [report] if self._held or previous == self._length else [],
            )
            return []
        if not self._lagging:
            return [report]
        ended, self._held = self._held, [report]
        return ended
