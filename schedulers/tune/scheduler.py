"""`DABOScheduler`: the hooks through which Ray Tune drives a study."""

import os
from typing import TYPE_CHECKING, Any

from ray.tune import Callback
from ray.tune.experiment import Trial
from ray.tune.schedulers import TrialScheduler
from ray.tune.search import Searcher

from dabo.errors import DaboError
from dabo.record import Record
from dabo.schedulers.tune import ray_internals
from dabo.schedulers.tune.ray_internals import Controller
from dabo.schedulers.tune.results import BestStep, best_step
from dabo.schedulers.tune.run import Run
from dabo.schedulers.tune.searcher import DABOSearcher
from dabo.schedulers.tune.settings import Settings, warn

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


class DABOScheduler(TrialScheduler):
    """Forecasts every trial's learning curve, and gives the workers to those most likely to win.

    Args:
        metric: The reported key to optimise, in any unit. By default Tune's.
        mode: "min" or "max". By default Tune's.
        max_t: Length of a full trial; a trial is stopped there. By default from `stop=`, or
            learned from the trials that end by themselves.
        budget: Total progress over all trials, spent in full. By default the run ends once no
            trial has a real chance to win.
        time_attr: The reported key that measures progress, and the unit of the lengths here.
        grace_period: No started trial is killed before this much progress.
        pause: False only continues or stops, for checkpoints that lack the optimiser's state.
        start_all: True gives every sample at least one report.
        policy: "default", "paper" (the published constants) or "mfpi-random" (ifBO's rule).
        seed: Seeds the scheduler's own choices.
        model: Path to forecaster weights other than the bundled ones.
        warm_start: Folder or URI of an earlier Tune experiment on the same task. Its curves
            inform the forecasts, and its best value is the one to beat.
        delete_checkpoints: Delete checkpoints once they can no longer be needed.
        log_scale: Judge a positive metric by its ratios, as suits a loss that nears zero.
    """

    _supports_buffered_results = False

    def __init__(
        self,
        metric: str | None = None,
        mode: str | None = None,
        *,
        max_t: float | None = None,
        budget: float | None = None,
        time_attr: str = "training_iteration",
        grace_period: float | None = None,
        pause: bool = True,
        start_all: bool = False,
        policy: str = "default",
        seed: int | None = None,
        model: str | os.PathLike[str] | None = None,
        warm_start: str | os.PathLike[str] | None = None,
        delete_checkpoints: bool = False,
        log_scale: bool = False,
    ) -> None:
        super().__init__()
        self._arguments = self._settings = Settings(
            metric=metric,
            mode=mode,
            max_t=max_t,
            budget=budget,
            time_attr=time_attr,
            grace_period=grace_period,
            pause=pause,
            start_all=start_all,
            policy=policy,
            seed=seed,
            model=model,
            warm_start=warm_start,
            delete_checkpoints=delete_checkpoints,
            log_scale=log_scale,
        )
        self._arguments.new_study(None)  # refuses a wrong policy, seed or model now
        self._forget_run()

    def _forget_run(self) -> None:
        self._controller: Any = None
        self._tune: Controller | None = None
        self._run: Run | None = None

    def __getstate__(self) -> dict[str, Any]:
        # A pickle holds only the arguments: a restore reads the rest from the run's record.
        return {**vars(self), "_controller": None, "_tune": None, "_run": None}

    @property
    def metric(self) -> str | None:
        return self._settings.metric

    @property
    def record(self) -> Record:
        """Every trial, report and decision of the run so far."""
        return self._started().ledger.record

    @property
    def best(self) -> BestStep:
        """The best value at any step, with that step's checkpoint."""
        return best_step(self._started().experiment, self._started().filesystem)

    def decision_table(self) -> "DataFrame":
        """One row for each decision, with its reason and forecast."""
        from dabo.report import decision_table

        return decision_table(self.record)

    def plot(self) -> "Figure":
        """The run's curves and its best value over time, for a notebook."""
        from dabo.report import plot

        return plot(self.record)

    def _started(self) -> Run:
        if self._run is None:
            raise DaboError(
                "this scheduler object has run nothing. For a restored run, use "
                "dabo.best_step(results.experiment_path) or dabo.read_record(...)"
            )
        return self._run

    def searcher(self) -> Searcher:
        """A `search_alg` through which this scheduler proposes from the whole space."""
        return DABOSearcher(self._arguments.seed)

    def set_search_properties(self, metric: str | None, mode: str | None, **spec: Any) -> bool:
        self._settings = self._arguments.completed(metric, mode, spec.get("stop"))
        self._forget_run()
        return True

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        if self._controller is not None:
            return
        self._controller = tune_controller
        if missing := ray_internals.missing_names(tune_controller, trial):
            warn(
                f"this version of Ray lacks {', '.join(missing)}, so trials start in Tune's order "
                "and are only continued or stopped. See docs/clusters.md for the tested versions"
            )
        else:
            self._tune = Controller(tune_controller, _Listener(self))

    def _begin(self) -> Run:
        """The run, set up once Tune has created its first trial or restored all of them."""
        if self._run is None:
            self._run = Run(self._settings, self._controller, self._tune)
        return self._run

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        if self._controller is not None:
            self._begin().turn()
        return None

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        return self._begin().on_result(trial, result)

    def on_trial_complete(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> None:
        self._begin().on_complete(trial, result)

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        """Whether Tune retries shows only afterwards, so the next turn looks at the status."""

    def on_trial_remove(self, tune_controller: Any, trial: Trial) -> None:
        """Only the scheduler itself removes waiting trials."""

    def debug_string(self) -> str:
        spent = f", {self.record.spent} steps spent" if self._run else ""
        return f"Using DABO: {self._settings.policy} policy{spent}"


class _Listener(Callback):
    """Passes on the events that Tune tells callbacks but not schedulers."""

    def __init__(self, scheduler: DABOScheduler) -> None:
        self._scheduler, self._begin = scheduler, scheduler._begin

    def setup(self, *args: Any, **info: Any) -> None:
        self._begin()  # reached only in a restore, before Tune asks whether anything is left

    def on_trial_start(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self._begin().on_start(trial)

    def on_trial_save(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self._begin().on_save(trial)

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        self._begin().on_turn_end()

    def on_experiment_end(self, trials: Any, **info: Any) -> None:
        if run := self._scheduler._run:  # not if setting it up is what ended the experiment
            run.on_end()
