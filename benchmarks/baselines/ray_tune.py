"""Random search, alone or under one of Ray Tune's stop-only schedulers."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from ray.tune.schedulers import ASHAScheduler, MedianStoppingRule, TrialScheduler

from dabo.benchmarks.baselines import FIRST_RUNG, REDUCTION_FACTOR
from dabo.benchmarks.data.table import Table


@dataclass(frozen=True)
class _StubTrial:
    trial_id: int


class _StubController:
    """These schedulers ask Tune only whether trials are waiting, so as to pause. None is."""

    def get_live_trials(self) -> list[_StubTrial]:
        return []


class RandomOrder:
    """Starts the rows in a random order, and lets `scheduler` stop them."""

    def __init__(self, table: Table, seed: int, scheduler: Any = None) -> None:
        order = np.random.default_rng(seed).permutation(len(table.rows))
        self.waiting: Iterator[int] = iter(order.tolist())
        self._scheduler = scheduler
        self._controller = _StubController()

    def next_row(self) -> int | None:
        row = next(self.waiting, None)
        if row is not None and self._scheduler is not None:
            self._scheduler.on_trial_add(self._controller, _StubTrial(row))
        return row

    def report(self, row: int, step: int, value: float, last: bool) -> bool:
        if self._scheduler is None:
            return True
        result = {"step": step, "value": value}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "All-NaN", RuntimeWarning)
            verdict = self._scheduler.on_trial_result(self._controller, _StubTrial(row), result)
        return bool(verdict == TrialScheduler.CONTINUE)


def asha(table: Table, seed: int) -> RandomOrder:
    scheduler = ASHAScheduler(
        time_attr="step",
        metric="value",
        mode=table.mode,
        max_t=table.max_t,
        grace_period=FIRST_RUNG,
        reduction_factor=REDUCTION_FACTOR,
    )
    return RandomOrder(table, seed, scheduler)


def median_rule(table: Table, seed: int) -> RandomOrder:
    scheduler = MedianStoppingRule(
        time_attr="step", metric="value", mode=table.mode, grace_period=FIRST_RUNG
    )
    return RandomOrder(table, seed, scheduler)
