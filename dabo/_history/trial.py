"""One trial, as its own events fold into it."""

import math
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dabo._history import events
from dabo._history.constraints import Constraint
from dabo._history.events import Config, Fate
from dabo._history.settings import Score

Status = Literal["new", "running", "paused", "finished", "killed", "diverged"]

_UNUSUAL = 3
"""A setback is this many times the trial's largest earlier rise."""


class Report(NamedTuple):
    step: int
    value: float
    time: float
    seconds: float | None


@dataclass
class Trial:
    id: str
    name: str
    folder: str
    config: Config
    required: bool = False
    """It gets at least one report, whatever its forecast."""
    earlier: bool = False
    """In a record of version 1 or 2, a warm start's trial. It has no part in the search."""
    length: int | None = None
    """Its own planned steps, where trials differ in them."""
    reports: list[Report] = field(default_factory=list)
    starts: list[float] = field(default_factory=list)
    """When it was given a worker: once at first, then at each resume."""
    checkpoints: dict[int, str] = field(default_factory=dict)
    fate: Fate | None = None
    """None while it is waiting, running or paused."""
    reason: str = ""
    final: bool = False
    ended: float | None = None
    sample: Config = field(default_factory=dict)
    """`config` as it was drawn, before a back end put live objects in."""
    stop: int = 0
    """The end of its latest job."""
    requested: bool = False
    """The user wants it to have its next job at once."""
    charged: int = 0
    first_value_at: int | None = None
    """The step of its first finite value. Before it, NaN and infinity mean "nothing yet"."""
    diverged_at: int | None = None
    failures: int = 0
    """Jobs given back since its last report."""
    seconds: float = 0.0
    timed_steps: int = 0
    metrics: dict[str, list[Report]] = field(default_factory=dict)
    """The reports of each metric that a constraint or an objective names."""
    excesses: dict[int, float] = field(default_factory=dict)
    """By step, where a report misses the constraints: by how much, in shares of their limits."""
    setback: bool = False
    """Its latest report undid half of its progress, as no earlier one came near to doing."""
    first: int | None = None
    """With `repeat`, the first trial of its configuration, which may be itself..."""
    repeat: int = 0
    """...and its place among the values."""
    reports_before: int = 0
    """How many the search had when it was added."""

    def __post_init__(self) -> None:
        self._first = self._lowest = math.inf
        self._largest_rise = 0.0
        self.gpus = self.compute = 0.0
        """Compute is its running time in seconds, times its GPUs if it has any."""
        self.quickest_step = math.inf
        """The least compute that a step took, of those after its first timed report."""
        self._first_timing = 0.0, 0
        self.results: list[dict[str, Any]] = []
        """For each report, its other scalars..."""
        self.told = array("q")
        """...and its place among all of the search's reports."""
        self._curve, self._objective_losses = array("d"), array("d")
        self._eligible, self._saved, self._discarded = array("b"), array("b"), array("b")

    @property
    def curve(self) -> NDArray[np.float64]:
        return np.array(self._curve)

    @property
    def objective_losses(self) -> NDArray[np.float64]:
        """[reports, objectives]"""
        count = len(self.reports)
        return np.array(self._objective_losses).reshape(count, len(self._objective_losses) // count)

    @property
    def discarded(self) -> NDArray[np.bool_]:
        """Which of its reports had a checkpoint that has been deleted."""
        return np.array(self._discarded, bool)

    @property
    def is_eligible(self) -> bool:
        """Whether its latest report is finite and feasible, and has every objective."""
        return bool(self._eligible and self._eligible[-1])

    def counting(self, score: Score) -> NDArray[np.bool_]:
        """Which of its reports could win."""
        counts = np.array(self._saved, bool) & (score == "saved") | (score == "best")
        counts[-1:] |= self.fate == "finished"
        return counts & np.array(self._eligible, bool)

    @property
    def in_doubt(self) -> bool:
        """Whether to judge it without its latest report, so that one bad report is not fatal."""
        return self.setback and self.fate != "finished"

    @property
    def step(self) -> int:
        return self.reports[-1].step if self.reports else 0

    @property
    def step_seconds(self) -> float | None:
        """The mean. Its first timed report may include set-up, so later ones take its place."""
        seconds, steps = self._first_timing
        if self.timed_steps > steps and self.seconds > seconds:
            return (self.seconds - seconds) / (self.timed_steps - steps)
        return seconds / steps if steps else None

    @property
    def step_compute(self) -> float | None:
        return self.step_seconds and self.step_seconds * (self.gpus or 1)

    @property
    def steps(self) -> list[int]:
        return [report.step for report in self.reports]

    @property
    def values(self) -> list[float]:
        return [report.value for report in self.reports]

    @property
    def status(self) -> Status:
        if self.fate is None:
            return "running" if self.step < self.stop else "paused" if self.reports else "new"
        return "killed" if self.fate == "failed" or self.fate == "never started" else self.fate

    def metrics_at(self, step: int) -> dict[str, float]:
        """The latest value by then of each metric that is tracked."""
        return {
            name: report.value
            for name, reports in self.metrics.items()
            for report in reports
            if report.step <= step
        }

    def losses(self, sign: int) -> tuple[float, float, float]:
        """Its best, its best feasible one, and its latest if that is feasible. Else infinity."""
        losses = np.where(np.isfinite(self.curve) & (not self.earlier), sign * self.curve, np.inf)
        missed = bool(self.excesses) and np.isin(self.steps, [*self.excesses])
        feasible = np.r_[np.inf, np.where(missed, np.inf, losses)]
        return losses.min(initial=np.inf), feasible.min(), feasible[-1]

    def metrics_of(self, place: int) -> dict[str, Any]:
        return self.metrics_at(self.reports[place].step) | self.results[place]

    def has_own(self, metric: str) -> bool:
        """Whether the latest report has its own value of a metric that is tracked."""
        return metric in self.metrics and self.metrics[metric][-1].step == self.step

    def note_loss(self, loss: float, previous: float) -> None:
        """Follow its finite losses, for `setback`."""
        rise, progress = loss - previous, self._first - self._lowest
        self.setback = progress > 0 and rise > max(progress / 2, _UNUSUAL * self._largest_rise)
        self._first = loss if self._first == math.inf else self._first
        self._lowest, self._largest_rise = min(self._lowest, loss), max(self._largest_rise, rise)

    def judge(
        self, constraints: Sequence[Constraint], objectives: Sequence[tuple[str, int]]
    ) -> None:
        """Check the latest report. A metric that it lacks keeps its last value."""
        report, excess = self.reports[-1], 0.0
        self.excesses.pop(report.step, None)
        for name in {constraint.metric for constraint in constraints}.union(dict(objectives)):
            if isinstance(value := self.results[-1].get(name), int | float):
                if self.has_own(name):
                    self.metrics[name].pop()
                self.metrics.setdefault(name, []).append(report._replace(value=float(value)))
        for constraint in constraints:
            excess += constraint.excess(self._latest(constraint.metric))
        if excess:
            self.excesses[report.step] = excess
        others = array("d", [sign * self._latest(name) for name, sign in objectives])
        self._objective_losses[(len(self.reports) - 1) * len(others) :] = others
        self._eligible[-1] = not excess and all(map(math.isfinite, [report.value, *others]))

    def _latest(self, metric: str) -> float:
        return self.metrics[metric][-1].value if metric in self.metrics else math.nan

    def accepts(self, event: events.TrialEvent) -> bool:
        """Every legal change of status is here."""
        match event:
            case events.Assigned() | events.Ended():
                return self.fate is None
            case events.Returned():
                return self.status == "running"
            case events.Reopened():
                return self.fate is not None and not self.final
            case events.Reported():
                return event.step > self.step
            case events.Measured():
                return event.step == self.step
        return True

    def apply(self, event: events.TrialEvent) -> None:
        match event:
            case events.Reported():
                self._report(event)
            case events.Bound():
                for name in ("id", "name", "folder", "config", "sample"):
                    if (value := getattr(event, name)) is not None:
                        setattr(self, name, value)
                if isinstance(event, events.Repeated):
                    self.first, self.repeat = event.first, event.place
            case events.Measured():
                self.results[-1] = self.results[-1] | event.result
            case events.Requested():
                self.requested = True
            case events.Assigned():
                self.stop, self.requested = event.stop, False
            case events.Returned():
                self.stop, self.failures = self.step, self.failures + event.failed
            case events.Started():
                self.starts.append(event.time)
            case events.Checkpointed():
                self.checkpoints[event.step] = event.name
                self._flag(self._saved, event.step)
            case events.Discarded():
                self._flag(self._discarded, event.step)
            case events.Ended():
                self.fate, self.reason = event.fate, event.reason
                self.final, self.ended = event.final, event.time
                if self.fate == "diverged":
                    self.diverged_at = self.diverged_at or self.step
            case events.Reopened():
                self.fate, self.reason, self.ended, self.stop = None, "", None, self.step

    def _flag(self, flags: array, step: int) -> None:
        place = bisect_left(self.reports, step, key=attrgetter("step"))
        if place < len(flags) and self.reports[place].step == step:
            flags[place] = True

    def _report(self, event: events.Reported) -> None:
        report = Report(event.step, event.value, event.time, event.seconds)
        gap = report.step - self.step
        self.reports.append(report)
        self.results.append(event.result or {})
        self._curve.append(report.value)
        self._saved.append(report.step in self.checkpoints)
        self._eligible.append(False)
        self._discarded.append(False)
        self.failures, self.setback = 0, False
        self.charged += gap * (not self.earlier) if event.charged is None else event.charged
        self._time(event, gap)
        if math.isfinite(report.value):
            self.first_value_at = self.first_value_at or report.step
        elif self.first_value_at:
            self.diverged_at = self.diverged_at or report.step

    def _time(self, event: events.Reported, steps: int) -> None:
        self.gpus = event.gpus or self.gpus
        seconds, weight = event.seconds or 0, self.gpus or 1
        if event.charged != 0 and 0 < (running := event.running or seconds) < math.inf:
            self.compute += running * weight
        if not 0 < seconds < math.inf:
            return
        if self.timed_steps:
            self.quickest_step = min(self.quickest_step, seconds * weight / steps)
        else:
            self._first_timing = seconds, steps
        self.seconds, self.timed_steps = self.seconds + seconds, self.timed_steps + steps
