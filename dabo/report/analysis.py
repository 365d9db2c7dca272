"""What a record says about the run as a whole: its progress, its workers and its forecasts."""

import heapq
import math
from bisect import bisect_left, bisect_right
from operator import attrgetter
from typing import NamedTuple

from dabo.record import Record


class Gain(NamedTuple):
    spent: float
    time: float
    value: float


class Stint(NamedTuple):
    """One unbroken stay of a trial on a worker."""

    trial: int
    worker: int
    start: float
    end: float


class Check(NamedTuple):
    """A forecast, and the value that then came. That is NaN where the trial diverged."""

    trial: int
    ahead: int
    low: float
    median: float
    high: float
    actual: float

    @property
    def held(self) -> bool:
        return self.low <= self.actual <= self.high


def gains(record: Record) -> list[Gain]:
    """Each new best value, and the best once more at the run's latest moment."""
    reports = []
    for trial in record.trials:
        steps = [0] + [report.step for report in trial.reports]
        for report, before in zip([] if trial.earlier else trial.reports, steps, strict=False):
            reports.append((report.time - record.started, report.step - before, report.value))
    reports.sort(key=lambda report: report[0])
    sign, unit = 1 if record.settings["mode"] == "min" else -1, record.settings.get("unit", 1)
    found: list[Gain] = []
    spent = 0
    for time, cost, value in reports:
        spent += cost
        if math.isfinite(value) and (not found or sign * value < sign * found[-1].value):
            found.append(Gain(spent * unit, time, value))
    return found and [*found, Gain(spent * unit, reports[-1][0], found[-1].value)]


def stints(record: Record) -> list[Stint]:
    """The record names no workers, so each stint takes the first lane that is free."""
    spans = []
    for index, trial in enumerate(record.trials):
        times = [report.time for report in trial.reports]
        for start, following in zip(trial.starts, [*trial.starts[1:], math.inf], strict=False):
            last = bisect_right(times, following) - 1
            if last >= 0 and times[last] > start:
                end = times[last]
            else:
                end = min(following, record.updated if trial.ended is None else trial.ended)
            spans.append((start - record.started, max(end, start) - record.started, index))
    busy: list[tuple[float, int]] = []
    free: list[int] = []
    placed = []
    for start, end, index in sorted(spans):
        while busy and busy[0][0] <= start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        worker = heapq.heappop(free) if free else len(busy)
        heapq.heappush(busy, (end, worker))
        placed.append(Stint(index, worker, start, end))
    return placed


def checks(record: Record) -> list[Check]:
    """The forecasts whose step the trial went on to reach, or to diverge before."""
    found = {}
    for decision in record.decisions:
        trial, horizon = record.trials[decision.trial], decision.horizon
        if decision.forecast is None or horizon is None or horizon <= decision.step:
            continue
        if horizon <= trial.step or (trial.fate == "diverged" and trial.reports):
            position = bisect_left(trial.reports, horizon, key=attrgetter("step"))
            actual = trial.reports[min(position, len(trial.reports) - 1)].value
            found[decision.trial, decision.step] = Check(
                decision.trial, horizon - decision.step, *decision.forecast, actual
            )
    return list(found.values())
