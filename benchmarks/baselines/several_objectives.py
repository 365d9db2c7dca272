"""Syne Tune's MOASHA, and Optuna's multi-objective TPE, which cannot prune."""

from collections.abc import Callable
from datetime import datetime

import numpy as np
import optuna
from syne_tune.backend.trial_status import Trial
from syne_tune.optimizer.scheduler import SchedulerDecision
from syne_tune.optimizer.schedulers.multiobjective.moasha import MOASHA

from dabo.benchmarks.baselines import FIRST_RUNG, REDUCTION_FACTOR
from dabo.benchmarks.baselines.dimensions import Box
from dabo.benchmarks.baselines.optuna import NearestRowTPE
from dabo.benchmarks.baselines.ray_tune import RandomOrder
from dabo.benchmarks.baselines.syne_tune import space_of
from dabo.benchmarks.data.table import Table

Cost = Callable[[int, int], float]
"""The other objective, of a row at a step."""


class Moasha(RandomOrder):
    def __init__(self, table: Table, seed: int, cost: Cost) -> None:
        super().__init__(table, seed)
        self._sign, self._cost = table.sign, cost
        rungs = {"grace_period": FIRST_RUNG, "reduction_factor": REDUCTION_FACTOR}
        space, metrics = space_of(Box(table)), ["loss", "cost"]
        self._moasha = MOASHA(space, metrics, time_attr="step", max_t=table.max_t, **rungs)

    def report(self, row: int, step: int, value: float, last: bool) -> bool:
        trial = Trial(row, {}, datetime.min)
        if step == 1:
            self._moasha.on_trial_add(trial)
        result = {"step": step, "loss": self._sign * value, "cost": self._cost(row, step)}
        goes_on = np.isfinite(value) and self._moasha.on_trial_result(trial, result)
        return bool(goes_on == SchedulerDecision.CONTINUE)


class SeveralObjectivesTpe:
    def __init__(self, table: Table, seed: int, cost: Cost) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._table, self._cost = table, cost
        self._sampler = NearestRowTPE(Box(table), multivariate=True, seed=seed)
        self._study = optuna.create_study(directions=["minimize"] * 2, sampler=self._sampler)

    def next_row(self) -> int | None:
        if self._sampler.box.exhausted:
            return None
        self._trial = self._study.ask(self._sampler.space)
        return self._sampler.row

    def report(self, row: int, step: int, value: float, last: bool) -> bool:
        if last:
            self._study.tell(self._trial, [self._table.best_losses[row], self._cost(row, step)])
        return True
