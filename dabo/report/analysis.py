"""What a record says about the run as a whole: its progress, workers, noise and forecasts."""

import heapq
import math
from bisect import bisect_left, bisect_right
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from dabo._history.luck import level_around, report_noise
from dabo.record import Record, TrialRecord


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
    """What the reports around the best one put it at."""


def loss(record: Record, value: float) -> float:
    return record.sign * value if math.isfinite(value) else math.inf


def noise(record: Record, trial: TrialRecord, step: int) -> Noise | None:
    """Near a trial's report. None if the curve is smooth there, or too short to tell."""
    finite = np.isfinite(trial.curve)
    losses, place = record.sign * trial.curve[finite], int(finite[: trial.steps.index(step)].sum())
    if not (deviation := report_noise(losses, place)):
        return None
    return Noise(deviation, record.sign * level_around(losses, place, deviation))


def gains(record: Record) -> list[Gain]:
    """Each new best value that counts, and the best once more at the run's latest moment."""
    reports, means = [], _means_by_last_trial(record)
    for index, trial in enumerate(record.trials):
        steps = [0] + [report.step for report in trial.reports]
        counts = trial.counting(record.settings.score)
        for report, before, counted in zip(
            [] if trial.earlier else trial.reports, steps, counts, strict=False
        ):
            value = report.value if counted else math.nan
            if record.settings.repeat:
                value = means.get(index, math.nan) if report.step == trial.step else math.nan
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


def _means_by_last_trial(record: Record) -> dict[int, float]:
    """Of each configuration that has all of its repeats."""
    ranking = record.scoreboard.ranking if record.settings.repeat else []
    return {
        max((own[0] for own in each.repeats if own), key=lambda i: record.trials[i].told[-1]): (
            each.value
        )
        for each in ranking
        if each.complete
    }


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
