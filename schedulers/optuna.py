"""DA-LCE as an Optuna pruner. Needs the `optuna` extra."""

import math
import os

from optuna.pruners import BasePruner
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial

from dabo.errors import DaboError
from dabo.extrapolation import load_model
from dabo.limits import whole_number
from dabo.stopping import StoppingRule

REASON = "dabo_reason"
"""The user attribute in which a pruned trial keeps the reason."""


class DALCEPruner(BasePruner):
    """Prunes a trial once it is forecast not to beat the best value that any other has reported.

    It keeps no state of its own, so processes that share a storage may each have one.

    Args:
        max_t: The number of steps of a full trial, whether they count from 0 or from 1.
        grace_period: No trial is pruned before this step.
        model: Path to CD-PFN weights other than the bundled ones.
    """

    def __init__(
        self,
        max_t: int,
        grace_period: int | None = None,
        *,
        model: str | os.PathLike[str] | None = None,
    ) -> None:
        self._max_t = whole_number("max_t", max_t)
        self._grace_period = whole_number("grace_period", grace_period or 0, 0)
        if self._grace_period > self._max_t:
            raise DaboError(f"grace_period ({grace_period}) must not exceed max_t ({max_t})")
        self._model = None if model is None else os.fspath(model)
        load_model(self._model)

    def prune(self, study: Study, trial: FrozenTrial) -> bool:
        if not trial.intermediate_values:
            return False
        steps, values = zip(*sorted(trial.intermediate_values.items()), strict=True)
        mode, best = ("min", min) if study.direction == StudyDirection.MINIMIZE else ("max", max)
        others = (each for each in study.get_trials(deepcopy=False) if each.number != trial.number)
        reported = (value for each in others for value in each.intermediate_values.values())
        to_beat = best(filter(math.isfinite, reported), default=None)
        last_step = self._max_t - (steps[0] == 0)
        rule = StoppingRule(mode, self._grace_period, model=self._model)
        verdict = rule.judge(steps, values, to_beat, last_step)
        if verdict.stop:
            # A pruner gets only a frozen trial; Optuna's own pruners also write through storage.
            study._storage.set_trial_user_attr(trial._trial_id, REASON, verdict.reason)
        return verdict.stop
