"""Syne Tune's ASHA with conformal quantile regression."""

import logging
import math
from datetime import datetime

import numpy as np
from syne_tune import config_space
from syne_tune.backend.trial_status import Trial
from syne_tune.optimizer.baselines import ASHACQR
from syne_tune.optimizer.scheduler import SchedulerDecision

from dabo.benchmarks.baselines import FIRST_RUNG, REDUCTION_FACTOR
from dabo.benchmarks.baselines.dimensions import Box, Categories, Range
from dabo.benchmarks.data.table import Table


def _domain(dimension: Range | Categories) -> config_space.Domain:
    if isinstance(dimension, Categories):
        return config_space.choice(list(dimension.choices))
    if dimension.integer:
        draw = config_space.lograndint if dimension.log else config_space.randint
    else:
        draw = config_space.loguniform if dimension.log else config_space.uniform
    return draw(dimension.low, dimension.high)


def space_of(box: Box) -> dict[str, config_space.Domain]:
    return {key: _domain(dimension) for key, dimension in box.dimensions.items()}


class AshaCqr:
    def __init__(self, table: Table, seed: int) -> None:
        np.random.seed(seed)  # Its regression trees draw from NumPy's global generator.
        logging.getLogger("syne_tune").setLevel(logging.ERROR)
        self._box = Box(table)
        self._sign = table.sign
        self._scheduler = ASHACQR(
            space_of(self._box),
            metric="loss",
            time_attr="step",
            max_t=table.max_t,
            grace_period=FIRST_RUNG,
            reduction_factor=REDUCTION_FACTOR,
            random_seed=seed,
        )
        self._trials: dict[int, Trial] = {}
        self._worst = -math.inf

    def next_row(self) -> int | None:
        if self._box.exhausted:
            return None
        row = self._box.claim_nearest(self._scheduler.suggest().config)
        self._trials[row] = Trial(row, self._box.points[row], datetime.min)
        self._scheduler.on_trial_add(self._trials[row])
        return row

    def report(self, row: int, step: int, value: float, last: bool) -> bool:
        if math.isfinite(value):
            self._worst = max(self._worst, self._sign * value)
        # Its regression rejects NaN. The worst loss so far teaches it to avoid the region.
        loss = self._sign * value if math.isfinite(value) else self._worst
        if not math.isfinite(loss):
            return False
        verdict = self._scheduler.on_trial_result(self._trials[row], {"step": step, "loss": loss})
        return bool(verdict == SchedulerDecision.CONTINUE)
