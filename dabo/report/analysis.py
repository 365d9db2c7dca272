"""What a record says about the run as a whole: its progress, workers, noise and forecasts."""

import heapq
import math
from bisect import bisect_left, bisect_right
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from dabo.record import Record, Report, TrialRecord

_NOISE_REPORTS, _NEIGHBOURS = 30, 7
_ASHA_REDUCTION, _ASHA_TRIALS = 4, 10_000
_ASHA_DISORDER = 0.5
"""The noise at each rung, in standard deviations of the trials' quality."""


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


class Noise(NamedTuple):
    deviation: float
    """The standard deviation of one report."""
    level: float
    """What the reports around the best one put it at, with it left out."""


def loss(record: Record, value: float) -> float:
    return record.sign * value if math.isfinite(value) else math.inf


def noise(record: Record, trial: TrialRecord, best: Report) -> Noise | None:
    """Near a trial's best report. None if the curve is smooth there, or too short to tell."""
    finite = [report for report in trial.reports if math.isfinite(report.value)]
    near = sorted(finite, key=lambda report: abs(report.step - best.step))[:_NOISE_REPORTS]
    steps, values = np.array(sorted((each.step - best.step, each.value) for each in near)).T
    moves = np.sign(np.diff(values))
    if len(near) < 6 or np.count_nonzero(np.diff(moves[moves != 0])) < 2:
        return None
    # Second differences cancel a trend, and have six times the variance of one report.
    # The cap keeps a spike, or the steep start, from counting as noise.
    bends = np.abs(np.diff(values, 2))
    deviation = math.sqrt(np.square(bends.clip(max=3.5 * np.median(bends))).mean() / 6)
    close = np.argsort(np.abs(steps), kind="stable")[1 : min(len(near) // 2, _NEIGHBOURS) + 1]
    level = loss(record, np.polyfit(steps[close], values[close], 1)[1])
    level = record.sign * max(level, loss(record, best.value))
    return Noise(float(deviation), float(level)) if deviation else None


def asha_steps(samples: int, length: int, first_rung: int = 1) -> int:
    """The mean steps of Ray's default ASHA, on simulated trials whose order mostly holds."""
    rng, trials = np.random.default_rng(0), min(samples, _ASHA_TRIALS)
    rungs = [rung for power in range(32) if (rung := first_rung * _ASHA_REDUCTION**power) < length]
    stops = []
    for qualities in rng.standard_normal((_ASHA_TRIALS // trials, trials)):
        seen: dict[int, list[float]] = {rung: [] for rung in rungs}
        for quality in qualities:
            stop = length
            for rung, others in seen.items():
                cutoff = max(len(others) - 1, 0) / _ASHA_REDUCTION + rng.random()
                place = bisect_left(others, value := quality + _ASHA_DISORDER * rng.normal())
                others.insert(place, value)
                if place > cutoff:
                    stop = rung
                    break
            stops.append(stop)
    return round(float(f"{samples * np.mean(stops):.2g}"))


def gains(record: Record) -> list[Gain]:
    """Each new best feasible value, and the best once more at the run's latest moment."""
    reports = []
    for trial in record.trials:
        steps = [0] + [report.step for report in trial.reports]
        for report, before in zip([] if trial.earlier else trial.reports, steps, strict=False):
            value = math.nan if report.step in trial.excesses else report.value
            reports.append((report.time - record.started, report.step - before, value))
    reports.sort(key=lambda report: report[0])
    sign, unit = record.sign, record.settings.unit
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
