"""Optuna's multivariate TPE with successive halving, free to propose any point of a surrogate."""

from collections.abc import Callable
from typing import Any

import optuna
from optuna.trial import TrialState

from dabo._history.events import Config
from dabo.benchmarks.baselines import FIRST_RUNG, REDUCTION_FACTOR
from dabo.benchmarks.baselines.optuna import distribution
from dabo.benchmarks.data.surrogate import Surrogate
from dabo.benchmarks.data.table import Row, Table
from dabo.schedulers.optuna import DABOPruner, DABOSampler

Parts = tuple[optuna.samplers.BaseSampler, optuna.pruners.BasePruner]


def dabo_pair(table: Table, seed: int, **options: Any) -> Parts:
    key = table.length_key  # a box may hold its values as text
    pruner = DABOPruner((lambda params: int(params[key])) if key else table.max_t, **options)
    return DABOSampler(seed=seed), pruner


class OpenTPE:
    """With `excess`, TPE is constrained, and a trial is pruned once it is seen to be above 0.

    `parts` are another sampler and pruner to use.
    """

    def __init__(
        self,
        surrogate: Surrogate,
        seed: int,
        excess: Callable[[Config], float] | None = None,
        parts: Parts | None = None,
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.rows: list[Row] = []
        self._surrogate, self._excess = surrogate, excess
        self._space = {key: distribution(each) for key, each in surrogate.box.dimensions.items()}
        constraints = (lambda trial: [excess(trial.params)]) if excess else None
        sampler, pruner = parts or (
            optuna.samplers.TPESampler(multivariate=True, seed=seed, constraints_func=constraints),
            optuna.pruners.SuccessiveHalvingPruner(FIRST_RUNG, REDUCTION_FACTOR),
        )
        self._study = optuna.create_study(
            direction="minimize" if surrogate.table.mode == "min" else "maximize",
            sampler=sampler,
            pruner=pruner,
        )

    def next_row(self) -> int:
        self._trial = self._study.ask(self._space)
        self.rows.append(self._surrogate.row(self._trial.params))
        return len(self.rows) - 1

    def report(self, row: int, step: int, value: float, last: bool) -> bool:
        # An infeasible trial stays out of the rungs, where it would crowd out feasible ones.
        if not (pruned := bool(self._excess and self._excess(self._trial.params) > 0)):
            self._trial.report(value, step)
            pruned = self._trial.should_prune()
        if last:
            self._study.tell(self._trial, value)
        elif pruned:
            self._study.tell(self._trial, state=TrialState.PRUNED)
        return not pruned
