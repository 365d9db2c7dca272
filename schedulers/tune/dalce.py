"""`DALCEScheduler`: stops a trial once its own curve is forecast not to beat the best."""

import os
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.utils import flatten_dict

from dabo._dalce.forecasts import load_model
from dabo._dalce.stopping import StoppingRule, has_diverged, is_due
from dabo._ray.trials import has_reported
from dabo.errors import warn
from dabo.schedulers.tune._run import trial_logs
from dabo.schedulers.tune._run.reports import Row, missing_progress, read_report
from dabo.schedulers.tune._run.watchdog import Watchdog
from dabo.schedulers.tune.settings import Objective

_GUESSED_LENGTH = 4
"""With no `max_t` and no trial ended, the end is this many times the longest trial so far."""


@dataclass
class _Curve:
    steps: list[float] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    judged_at: int = 0


class DALCEScheduler(FIFOScheduler):
    """The stop-only scheduler of the DA-LCE paper. It needs no checkpoints.

    The arguments are as for `DABOScheduler`, and `model` names other CD-PFN weights.
    """

    def __init__(
        self,
        metric: str | None = None,
        mode: str | None = None,
        *,
        max_t: float | None = None,
        time_attr: str = "training_iteration",
        grace_period: float | None = None,
        model: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__()
        self._arguments = self._objective = Objective(metric, mode, max_t, time_attr, grace_period)
        self._model = None if model is None else os.fspath(model)
        load_model(self._model)
        self._forget_run()

    def _forget_run(self) -> None:
        self.reasons: dict[str, str] = {}
        """Why each stopped trial was stopped, by trial id."""
        self._curves: dict[str, _Curve] = defaultdict(_Curve)
        self._longest = self._longest_ended = 0.0
        self._faulty = False
        self._watchdog = Watchdog(self._objective)

    @property
    def metric(self) -> str | None:
        return self._objective.metric

    def set_search_properties(self, metric: str | None, mode: str | None, **spec: Any) -> bool:
        self._objective = self._arguments.completed(metric, mode, spec.get("stop"))
        self._forget_run()
        return True

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        if has_reported(trial) and trial.trial_id not in self._curves:  # restored
            for row in trial_logs.read_rows(trial.storage.storage_filesystem, str(trial.path)):
                self._take_in(trial, flatten_dict(row))
            if trial.status == Trial.TERMINATED:
                self.on_trial_complete(tune_controller, trial, flatten_dict(trial.last_result))

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        self._watchdog.check(tune_controller.get_live_trials())
        return super().choose_trial_to_run(tune_controller)

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        objective = self._objective
        progress, value = read_report(result, objective)
        if progress is None and value is not None and not self._curves:
            raise missing_progress(result, objective)
        self._watchdog.hear(trial, progress)
        is_new = self._take_in(trial, result)
        if objective.max_t and progress is not None and progress >= objective.max_t:
            return self.STOP
        if is_new and (reason := self._reason_to_stop(trial.trial_id)):
            self.reasons[trial.trial_id] = reason
            return self.STOP
        return self.CONTINUE

    def on_trial_complete(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> None:
        self._take_in(trial, result)  # the report that meets `stop=` comes only here
        if trial.trial_id in self._curves and trial.trial_id not in self.reasons:
            self._longest_ended = max(self._longest_ended, self._curves[trial.trial_id].steps[-1])

    def _take_in(self, trial: Trial, result: Row) -> bool:
        progress, value = read_report(result, self._objective)
        if progress is None or value is None:
            return False
        curve = self._curves[trial.trial_id]
        if curve.steps and progress <= curve.steps[-1]:
            return False
        curve.steps.append(progress)
        curve.values.append(value)
        self._longest = max(self._longest, progress)
        return True

    def _reason_to_stop(self, trial_id: str) -> str | None:
        curve, objective = self._curves[trial_id], self._objective
        if has_diverged(curve.values):
            return f"diverged at step {curve.steps[-1]:g}"
        if self._faulty or not is_due(len(curve.steps), curve.judged_at):
            return None
        curve.judged_at = len(curve.steps)
        others = [(c.steps, c.values) for c in self._curves.values() if c is not curve]
        rule = StoppingRule(str(objective.mode), objective.grace_period, model=self._model)
        try:
            return rule.judge((curve.steps, curve.values), others, self._length())
        except Exception as error:  # an exception in a hook would abort the whole experiment
            self._faulty = True
            warn(f"the forecaster failed ({error!r}), so trials now run to their end")
            return None

    def _length(self) -> float:
        if self._objective.max_t:
            return self._objective.max_t
        # A trial that ends early does not count once another has gone further.
        known = self._longest_ended >= self._longest
        return self._longest_ended if known else _GUESSED_LENGTH * self._longest

    def debug_string(self) -> str:
        return f"Using DA-LCE: {len(self.reasons)} trials stopped early"
