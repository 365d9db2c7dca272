"""From all that a script prints and logs to one report for each of its steps."""

import math
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from dabo._text import plain
from dabo.errors import DaboError
from dabo.logs.printed import Assembler, Metrics, OutputReader

HOOK_FOLDER = Path(__file__).parent / "hook"
TRACKERS = -1
"""In place of a stream's number, for the lines that the hook sends."""
COUNTERS = ("epoch", "step")
_PLANNED = "#epochs"
_RECENT_STEPS = 2
"""A rank that lags may repeat any of so many steps."""


class ScriptListener:
    """The metric is taken from one source: the first tracker that logs it, or else the output."""

    def __init__(
        self,
        metric: str,
        others: Sequence[str] = (),
        time_attr: str | None = None,
        length: float | None = None,
    ) -> None:
        """`time_attr` is the script's own counter, if progress is measured by one."""
        self._metric, self._others = metric, others
        self._counters = list(dict.fromkeys([*COUNTERS, *filter(None, [time_attr])]))
        self.printed = OutputReader(metric, self._counters, others)
        self._assembler, self._steps = Assembler(metric, others), Steps(time_attr, length)
        self.trackers: set[str] = set()
        self.notes: list[str] = []
        self.hooked = False
        """Whether the hook has run in any Python of the script's."""
        self._logged: dict[str, None] = {}
        self._source: tuple[str, str] | None = None
        """The channel that gives the metric, and its name there."""
        self._withheld: list[Metrics] = []
        self._unended = b""

    def environment(self, pipe: str, python_path: str | None) -> dict[str, str]:
        """What makes a Python load the hook."""
        names = [self._metric, *self._others, *self._counters]
        endings = (plain(name.rpartition("/")[2]).replace("_", "") for name in names)
        return {
            "DABO_REPORT_PIPE": pipe,
            "DABO_REPORT_NAMES": ",".join(endings),
            "PYTHONPATH": ":".join(filter(None, [str(HOOK_FOLDER), python_path])),
        }

    @property
    def names_seen(self) -> list[str]:
        return list(self._logged | self.printed.names_seen)

    def feed(self, stream: int, data: bytes) -> list[Metrics]:
        if stream != TRACKERS:
            return self._steps.of(self._from_text(self.printed.feed(stream, data)))
        *lines, self._unended = (self._unended + data).split(b"\n")
        heard = (self._hear(*line.decode(errors="replace").split("\t")) for line in lines)
        return self._steps.of([report for reports in heard for report in reports])

    def close(self) -> list[Metrics]:
        reports = self._from_text(self.printed.close(), last=True) + self._assembler.release()
        return self._steps.of(reports) + self._steps.close()

    def _from_text(self, reports: list[Metrics], last: bool = False) -> list[Metrics]:
        """A tracker's value is exact, so one that is in use gets a step in which to speak.

        The epoch 0 may be a check before training, which no tracker is heard on.
        """
        if self._source and self._source[0]:
            return []
        self._withheld += reports
        steps = {report.get("epoch", place) for place, report in enumerate(self._withheld, 1)}
        awaited = self.trackers and not self._source and len(steps - {0}) < 2
        if not steps or (awaited and not last):
            return []
        if self.printed.fault:
            raise DaboError(self.printed.fault)
        self._source, reports, self._withheld = ("", self._metric), self._withheld, []
        tracked = {n: v for n, v in self._assembler.latest.items() if n in self._others}
        return [tracked | report for report in reports]

    def _hear(self, kind: str, channel: str = "", *fields: str) -> list[Metrics]:
        self.hooked |= kind == "hooked"
        if kind == "tracker":
            self.trackers.add(channel)
        elif kind == "note" and channel not in self.notes:
            self.notes.append(channel)
        texts = dict(zip(fields[::2], fields[1::2], strict=False))
        self._logged |= dict.fromkeys(name for name in texts if not name.startswith("#"))
        values = {name: float(text) for name, text in texts.items() if text}
        counters = {name[1:]: values.pop(name) for name in ("#epoch", "#step") if name in values}
        found = {_PLANNED: values.pop(_PLANNED)} if _PLANNED in values else {}
        for wanted in (*self._counters, *self._others):
            if names := _matches(wanted, values):
                found[wanted] = values[names[0]]
        if name := self._metric_among(channel, values):
            found[self._metric] = values[name]
        found = {
            name: _whole(value) if name in self._counters else value
            for name, value in (found | counters).items()
        }
        printed = {n: v for n, v in self.printed.latest.items() if n in self._others}
        return [printed | report for report in self._assembler.take(found)]

    def _metric_among(self, channel: str, values: Metrics) -> str | None:
        if not (names := _matches(self._metric, values)):
            return None
        self._source = source, known = self._source or (channel, names[0])
        if source != channel:
            return None
        if len(
            rivals := _matches(self._metric, dict.fromkeys([known, *names], 0.0))
        ) > 1 or rivals != [known]:
            offered = " and ".join(map(repr, dict.fromkeys([known, *names])))
            raise DaboError(f"logs {offered}, which both fit {self._metric!r}: name one in full")
        return known if known in names else None


def _matches(wanted: str, values: Metrics) -> list[str]:
    """As in a log file: exactly, else in any case and punctuation, else by a name's last part."""
    alike = [name for name in values if plain(name) == plain(wanted)]
    ending = [name for name in values if plain(name.rpartition("/")[2]) == plain(wanted)]
    return [wanted] if wanted in values else alike or ending


def _whole(value: float) -> float:
    return int(value) if value.is_integer() else value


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
        self._held: list[Metrics] = []

    def of(self, reports: list[Metrics]) -> list[Metrics]:
        return [step for report in reports for step in self._take(dict(report))]

    def close(self) -> list[Metrics]:
        held, self._held = self._held, []
        return held

    def _take(self, report: Metrics) -> list[Metrics]:
        planned, place = report.pop(_PLANNED, None), tuple(map(report.get, self._keys))
        if place in self._recent and any(counter is not None for counter in place):
            return []
        self._recent.append(place)
        epoch = report.get("epoch", math.nan)
        counts_epochs = planned == self._length if planned else epoch % 1 == 0
        if not (self._length and counts_epochs and math.isfinite(epoch)):
            return [*self.close(), report]
        previous, self._epoch = self._epoch, math.ceil(round(epoch, 6))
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
