"""From all that a script prints and logs to one report for each of its steps."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dabo._text import plain
from dabo.errors import DaboError
from dabo.logs.printed import Assembler, Metrics, OutputReader
from dabo.schedulers.script.aggregates import Aggregates, base_of
from dabo.schedulers.script.steps import COUNTERS, PLANNED, Steps

HOOK_FOLDER = Path(__file__).parent / "hook"
TRACKERS = -1
"""In place of a stream's number, for the lines that the hook sends."""
Memory = dict[str, Any]
"""What a listener hands on to the one after a pause, as JSON."""


class ScriptListener:
    """The metric is taken from one source: the first tracker that logs it, or else the output.

    Failing both, it is what a W&B run's summary holds when the script ends.
    """

    def __init__(
        self,
        metric: str,
        others: Sequence[str] = (),
        time_attr: str | None = None,
        length: float | None = None,
        memory: Memory | None = None,
    ) -> None:
        """`time_attr` is the script's own counter, if progress is measured by one."""
        self._metric, self._others = metric, others
        self._counters = list(dict.fromkeys([*COUNTERS, *filter(None, [time_attr])]))
        self.printed = OutputReader(metric, self._counters, others)
        self._assembler, self._steps = Assembler(metric, others), Steps(time_attr, length)
        memory = memory or {}
        self._aggregates = Aggregates([metric, *others], memory.get("tallies", {}))
        self.trackers: set[str] = set()
        self.notes: list[str] = []
        self.hooked = False
        """Whether the hook has run in any Python of the script's."""
        self._logged: dict[str, None] = {}
        self._source: Sequence[str] | None = memory.get("source")
        """The channel that gives the metric, and its name there."""
        self._withheld: list[Metrics] = []
        self._unended = b""
        self._summary: Metrics = {}
        self._steps_since_sigterm: int | None = None

    def environment(self, pipe: str, python_path: str | None) -> dict[str, str]:
        """What makes a Python load the hook."""
        names = [self._metric, *self._others, *self._counters]
        names += [base_of(name) for name in names if base_of(name) != name]
        endings = (plain(name.rpartition("/")[2]).replace("_", "") for name in names)
        return {
            "DABO_REPORT_PIPE": pipe,
            "DABO_REPORT_NAMES": ",".join(endings),
            "PYTHONPATH": ":".join(filter(None, [str(HOOK_FOLDER), python_path])),
        }

    @property
    def names_seen(self) -> list[str]:
        return list(self._logged | self.printed.names_seen)

    @property
    def memory(self) -> Memory:
        return {"source": self._source, "tallies": self._aggregates.tallies}

    @property
    def was_signalled(self) -> bool:
        """Whether it has handled a SIGTERM, and done no more than end its step since."""
        return self._steps_since_sigterm in (0, 1)

    def feed(self, stream: int, data: bytes) -> list[Metrics]:
        if stream != TRACKERS:
            steps = self._steps.of(self._from_text(self.printed.feed(stream, data)))
        else:
            *lines, self._unended = (self._unended + data).split(b"\n")
            heard = (self._hear(*line.decode(errors="replace").split("\t")) for line in lines)
            steps = [step for steps in heard for step in steps]
        if self._steps_since_sigterm is not None:
            self._steps_since_sigterm += len(steps)
        return steps

    def close(self, *, succeeded: bool = True) -> list[Metrics]:
        if self._summary and succeeded and not self._source:
            self._source = "summary", self._metric
            printed = {n: v for n, v in self.printed.latest.items() if n in self._others}
            return [printed | self._assembler.latest | self._summary]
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

    def _hear(self, kind: str, *fields: str) -> list[Metrics]:
        match kind:
            case "log":
                return self._steps.of(self._from_tracker(*fields))
            case "epoch":
                return self._steps.end_epoch()
            case "hooked":
                self.hooked = True
            case "signalled":
                self._steps_since_sigterm = 0
            case "tracker":
                self.trackers.update(fields)
            case "aggregate":
                self._aggregates.define(*fields)
            case "note" if fields[0] not in self.notes:
                self.notes.append(fields[0])
        return []

    def _from_tracker(self, channel: str, *fields: str) -> list[Metrics]:
        texts = dict(zip(fields[::2], fields[1::2], strict=False))
        self._logged |= dict.fromkeys(name for name in texts if not name.startswith("#"))
        values = {name: float(text) for name, text in texts.items() if text}
        counters = {name[1:]: values.pop(name) for name in ("#epoch", "#step") if name in values}
        found = {PLANNED: values.pop(PLANNED)} if PLANNED in values else {}
        for derived in self._aggregates.defined:
            if channel != "summary" and (names := _matches(base_of(derived), values)):
                values[derived] = self._aggregates.take(derived, channel, values[names[0]])
        for wanted in (*self._counters, *self._others):
            if names := _matches(wanted, values):
                found[wanted] = values[names[0]]
        if channel == "summary":
            if names := _matches(self._metric, values):
                self._summary[self._metric] = values[names[0]]
        elif name := self._metric_among(channel, values):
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
