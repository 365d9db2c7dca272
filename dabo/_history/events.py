"""The events of a search, and the trial that its own events fold into.

An event is a dict with `event` (its kind) and `time`:

    settings    any keys of `State.settings`; later events override earlier ones
    trial       trial (its index), config; optionally required, earlier, length, id, name, folder
    bind        trial, and any of id, name, folder, config, sample: how a back end knows it
    job         trial, stop, keep_until: it is to train up to step `stop`
    return      trial, failed: its job was given back undone
    start       trial: it was given a worker
    report      trial, step, value, seconds; optionally result (its other scalars), and
                charged (the steps that it cost, by default all since the last unless `earlier`)
    metrics     trial, step, result: scalars that came after its latest report, and belong to it
    checkpoint  trial, step, name (a folder inside the trial's)
    decision    the fields of `Decision`. It explains the events around it, and changes no trial.
    end         trial, fate, reason, final (false: more budget may take it up again)
    reopen      trial: an end that was not final is withdrawn
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from dabo._history.constraints import Constraint

Event = dict[str, Any]
Config = dict[str, Any]
Status = Literal["new", "running", "paused", "finished", "killed", "diverged"]
Fate = Literal["finished", "killed", "diverged", "failed", "never started"]

BOUND = ("id", "name", "folder", "config", "sample")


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
    """From a warm start: it ran in another experiment and cost this one nothing."""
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
    keep_until: int = 0
    """It is not paused before this step, so that its switch pays off."""
    charged: int = 0
    first_value_at: int | None = None
    """The step of its first finite value. Before it, NaN and infinity mean "nothing yet"."""
    diverged_at: int | None = None
    failures: int = 0
    """Jobs given back since its last report."""
    seconds: float = 0.0
    timed_steps: int = 0
    metrics: dict[str, list[Report]] = field(default_factory=dict)
    """The reports of each metric that a constraint names."""
    excesses: dict[int, float] = field(default_factory=dict)
    """By step, where a report misses the constraints: by how much, in shares of their limits."""

    @property
    def step(self) -> int:
        return self.reports[-1].step if self.reports else 0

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
        """The latest value by then of each metric that a constraint names."""
        return {
            name: report.value
            for name, reports in self.metrics.items()
            for report in reports
            if report.step <= step
        }

    def has_own(self, metric: str) -> bool:
        """Whether the latest report has its own value of a metric that a constraint names."""
        return metric in self.metrics and self.metrics[metric][-1].step == self.step

    def judge(self, result: dict[str, Any], constraints: Sequence[Constraint]) -> None:
        """Check the latest report. A metric that its `result` lacks keeps its last value."""
        report, excess = self.reports[-1], 0.0
        self.excesses.pop(report.step, None)
        for name in {constraint.metric for constraint in constraints}:
            if isinstance(value := result.get(name), int | float):
                if self.has_own(name):
                    self.metrics[name].pop()
                self.metrics.setdefault(name, []).append(report._replace(value=float(value)))
        for constraint in constraints:
            known = self.metrics.get(constraint.metric)
            excess += constraint.excess(known[-1].value if known else math.nan)
        if excess:
            self.excesses[report.step] = excess

    def accepts(self, event: Event) -> bool:
        """Every legal change of status is here."""
        match event["event"]:
            case "job" | "end":
                return self.fate is None
            case "return":
                return self.status == "running"
            case "reopen":
                return self.fate is not None and not self.final
            case "report":
                return bool(event["step"] > self.step)
            case "metrics":
                return bool(event["step"] == self.step)
        return True

    def apply(self, event: Event) -> None:
        match event["event"]:
            case "trial" | "bind":
                vars(self).update({key: event[key] for key in BOUND if key in event})
            case "job":
                self.stop = event["stop"]
                self.keep_until = max(self.keep_until, event["keep_until"])
            case "return":
                self.stop, self.failures = self.step, self.failures + event["failed"]
            case "start":
                self.starts.append(event["time"])
            case "report":
                self._report(event)
            case "checkpoint":
                self.checkpoints[event["step"]] = event["name"]
            case "end":
                self.fate, self.reason = event["fate"], event["reason"]
                self.final, self.ended = event["final"], event["time"]
                if self.fate == "diverged":
                    self.diverged_at = self.diverged_at or self.step
            case "reopen":
                self.fate, self.reason, self.ended, self.stop = None, "", None, self.step

    def _report(self, event: Event) -> None:
        report = Report(event["step"], event["value"], event["time"], event["seconds"])
        gap = report.step - self.step
        self.reports.append(report)
        self.failures = 0
        self.charged += event.get("charged", 0 if self.earlier else gap)
        if report.seconds is not None and 0 < report.seconds < math.inf:
            self.seconds, self.timed_steps = self.seconds + report.seconds, self.timed_steps + gap
        if math.isfinite(report.value):
            self.first_value_at = self.first_value_at or report.step
        elif self.first_value_at:
            self.diverged_at = self.diverged_at or report.step
