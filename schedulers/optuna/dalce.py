"""DA-LCE as an Optuna pruner."""

import os
from functools import cached_property

from optuna.pruners import BasePruner
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial

from dabo._dalce.forecasts import load_model
from dabo._dalce.stopping import MIN_CHANCE, Reports, StoppingRule, has_diverged, is_due
from dabo.errors import DaboError, whole_number
from dabo.logs.optuna_trials import REASON


class DALCEPruner(BasePruner):
    """Prunes a trial once it is forecast not to beat the best value that any other has reported.

    It reads all that it needs from the study, so processes that share a storage may each have one.

    Args:
        max_t: The number of steps of a full trial, whether they count from 0 or from 1.
        grace_period: No trial is pruned before this step.
        min_chance: Raise it to prune sooner, and lose the best trial more often.
        model: Path to CD-PFN weights other than the bundled ones.
    """

    _min_chance = MIN_CHANCE  # A pickled study may hold a pruner that predates it.

    def __init__(
        self,
        max_t: int,
        grace_period: int | None = None,
        *,
        min_chance: float = MIN_CHANCE,
        model: str | os.PathLike[str] | None = None,
    ) -> None:
        self._max_t = whole_number("max_t", max_t)
        self._grace_period = whole_number("grace_period", grace_period or 0, 0)
        if self._grace_period > self._max_t:
            raise DaboError(f"grace_period ({grace_period}) must not exceed max_t ({max_t})")
        if not 0 <= min_chance <= 1:
            raise DaboError(f"min_chance must lie between 0 and 1, got {min_chance!r}")
        self._min_chance, self._model = min_chance, None if model is None else os.fspath(model)
        load_model(self._model)

    @cached_property
    def _judged_at(self) -> dict[tuple[str, int], int]:
        return {}

    def prune(self, study: Study, trial: FrozenTrial) -> bool:
        if not trial.intermediate_values:
            return False
        (steps, values), key = _reports(trial), (study.study_name, trial.number)
        if not is_due(len(steps), self._judged_at.get(key, 0)) and not has_diverged(values):
            return False
        self._judged_at[key] = len(steps)
        trials = study.get_trials(deepcopy=False)
        others = [_reports(t) for t in trials if t.intermediate_values and t.number != trial.number]
        mode = "min" if study.direction == StudyDirection.MINIMIZE else "max"
        last_step = self._max_t - (steps[0] == 0)
        rule = StoppingRule(mode, self._grace_period, self._min_chance, self._model)
        if reason := rule.judge((steps, values), others, last_step):
            # A pruner gets only a frozen trial; Optuna's own pruners also write through storage.
            study._storage.set_trial_user_attr(trial._trial_id, REASON, reason)
        return reason is not None


def _reports(trial: FrozenTrial) -> Reports:
    steps, values = zip(*sorted(trial.intermediate_values.items()), strict=True)
    return steps, values
