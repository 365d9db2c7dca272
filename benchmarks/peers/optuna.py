"""Optuna's multivariate TPE under one of its pruners."""

import math
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState

from dabo.benchmarks.dimensions import Box, Choice, Range
from dabo.benchmarks.peers import FIRST_RUNG, REDUCTION_FACTOR
from dabo.benchmarks.peers.ray_tune import RandomOrder
from dabo.benchmarks.table import Table


def _distribution(dimension: Range | Choice) -> BaseDistribution:
    if isinstance(dimension, Choice):
        return CategoricalDistribution(dimension.choices)
    if dimension.integer:
        return IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)


class _NearestRowTPE(optuna.samplers.TPESampler):
    """Moves each proposal to the nearest unused row, so TPE learns from true configurations."""

    def __init__(self, box: Box, seed: int) -> None:
        super().__init__(multivariate=True, seed=seed)
        self.box = box
        self.space = {key: _distribution(dimension) for key, dimension in box.dimensions.items()}
        self.row = 0

    def infer_relative_search_space(self, study: Any, trial: FrozenTrial) -> dict[str, Any]:
        return self.space

    def sample_relative(
        self, study: Any, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        proposal = super().sample_relative(study, trial, search_space) or {
            key: self.sample_independent(study, trial, key, distribution)
            for key, distribution in search_space.items()
        }
        self.row = self.box.claim_nearest(proposal)
        return self.box.points[self.row]


class PrunedStudy:
    """With `tpe=False` the rows come in random search's order, so that only the pruner differs."""

    def __init__(
        self, table: Table, seed: int, pruner: optuna.pruners.BasePruner, *, tpe: bool = True
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._sampler = _NearestRowTPE(Box(table), seed)
        self._order = None if tpe and self._sampler.space else RandomOrder(table, seed)
        self._study = optuna.create_study(
            study_name=str(seed),  # Hyperband assigns brackets by a hash of the name.
            direction="minimize" if table.mode == "min" else "maximize",
            sampler=self._sampler,
            pruner=pruner,
        )
        self._trials: dict[int, optuna.Trial] = {}

    def next_row(self) -> int | None:
        if self._order is not None:
            if (row := self._order.next_row()) is not None:
                self._trials[row] = self._study.ask()
            return row
        if self._sampler.box.exhausted:
            return None
        trial = self._study.ask(self._sampler.space)
        self._trials[self._sampler.row] = trial
        return self._sampler.row

    def report(self, row: int, step: int, value: float, last: bool) -> bool:
        trial = self._trials[row]
        trial.report(value, step)
        # Asking at the last step too enters the trial in that step's rung.
        pruned = trial.should_prune()
        if last and math.isfinite(value):
            self._study.tell(trial, value)
        elif last or pruned:
            self._study.tell(trial, state=TrialState.PRUNED)
        return not pruned


def successive_halving(table: Table, seed: int) -> PrunedStudy:
    pruner = optuna.pruners.SuccessiveHalvingPruner(
        min_resource=FIRST_RUNG, reduction_factor=REDUCTION_FACTOR
    )
    return PrunedStudy(table, seed, pruner)


def hyperband(table: Table, seed: int) -> PrunedStudy:
    pruner = optuna.pruners.HyperbandPruner(
        min_resource=FIRST_RUNG, max_resource=table.max_t, reduction_factor=REDUCTION_FACTOR
    )
    return PrunedStudy(table, seed, pruner)


def median(table: Table, seed: int) -> PrunedStudy:
    return PrunedStudy(table, seed, optuna.pruners.MedianPruner())


def random_median(table: Table, seed: int) -> PrunedStudy:
    return PrunedStudy(table, seed, optuna.pruners.MedianPruner(), tpe=False)


def dalce(table: Table, seed: int, *, tpe: bool = True) -> PrunedStudy:
    from dabo.schedulers.optuna import DALCEPruner

    return PrunedStudy(table, seed, DALCEPruner(table.max_t), tpe=tpe)


def random_dalce(table: Table, seed: int) -> PrunedStudy:
    return dalce(table, seed, tpe=False)
