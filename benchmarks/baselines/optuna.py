"""An Optuna study: multivariate TPE or our own sampler, under a pruner."""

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

from dabo.benchmarks.baselines import FIRST_RUNG, REDUCTION_FACTOR
from dabo.benchmarks.baselines.dimensions import Box, Categories, Range
from dabo.benchmarks.baselines.ray_tune import RandomOrder
from dabo.benchmarks.data.table import Table
from dabo.schedulers.optuna import DABOPruner, DABOSampler, DALCEPruner


def distribution(dimension: Range | Categories) -> BaseDistribution:
    if isinstance(dimension, Categories):
        return CategoricalDistribution(dimension.choices)
    if dimension.integer:
        return IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)


class _NearestRow(optuna.samplers.BaseSampler):
    """Moves each proposal to the nearest unused row, so the sampler learns from true ones."""

    def __init__(self, box: Box, **options: Any) -> None:
        super().__init__(**options)
        self.box = box
        self.space = {key: distribution(dimension) for key, dimension in box.dimensions.items()}
        self.row = 0

    def infer_relative_search_space(self, study: Any, trial: FrozenTrial) -> dict[str, Any]:
        return self.space

    def sample_relative(
        self, study: Any, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        proposal = super().sample_relative(study, trial, search_space) or {  # type: ignore[safe-super]
            key: self.sample_independent(study, trial, key, distribution)
            for key, distribution in search_space.items()
        }
        self.row = self.box.claim_nearest(proposal)
        return self.box.points[self.row]


class NearestRowTPE(_NearestRow, optuna.samplers.TPESampler):
    pass


class _NearestRowDABO(_NearestRow, DABOSampler):
    pass


class PrunedStudy:
    """With `tpe=False` the rows come in random search's order, so that only the pruner differs."""

    def __init__(
        self,
        table: Table,
        seed: int,
        pruner: optuna.pruners.BasePruner,
        *,
        tpe: bool = True,
        sampler: _NearestRow | None = None,
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._sampler = sampler or NearestRowTPE(Box(table), multivariate=True, seed=seed)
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
            self._study.tell(trial, self.returned(trial, value))
        elif last or pruned:
            self._study.tell(trial, state=TrialState.PRUNED)
        return not pruned

    def returned(self, trial: optuna.Trial, value: float) -> float:
        """What the objective returns, given its last report."""
        return value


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
    return PrunedStudy(table, seed, DALCEPruner(table.max_t), tpe=tpe)


def random_dalce(table: Table, seed: int) -> PrunedStudy:
    return dalce(table, seed, tpe=False)


def pair(table: Table, seed: int) -> PrunedStudy:
    sampler = _NearestRowDABO(Box(table), seed=seed)
    key = table.length_key  # a box may hold its values as text
    pruner = DABOPruner((lambda params: int(params[key])) if key else table.max_t)
    return PrunedStudy(table, seed, pruner, sampler=sampler)
