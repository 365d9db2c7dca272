"""`DABOScheduler`: the hooks through which Ray Tune drives a study."""

import html
import os
import pickle
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import numpy as np
from ray.tune import Callback
from ray.tune.experiment import Trial
from ray.tune.progress_reporter import IS_NOTEBOOK
from ray.tune.schedulers import TrialScheduler
from ray.tune.search import Searcher

from dabo._history.constraints import parse_constraints
from dabo._history.events import Config
from dabo._history.scoreboard import Baseline
from dabo._history.settings import (
    checked_bounds,
    checked_objectives,
    checked_repeat,
    checked_score,
    checked_thoroughness,
)
from dabo._history.warping import Bounds
from dabo._ray import names
from dabo._ray.controller import Controller, is_restored
from dabo._ray.trials import keeping_all
from dabo._scheduling.search import Search
from dabo._space.baseline import checked_baseline
from dabo._transfer.sources import Source, checked_sources
from dabo.errors import DaboError, warn
from dabo.policy import Policy
from dabo.record import Record
from dabo.schedulers.tune._run.run import TuneRun
from dabo.schedulers.tune.results import BestStep, best_front, best_step
from dabo.schedulers.tune.searcher import DABOSearcher
from dabo.schedulers.tune.settings import Settings, checked_budget

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


class DABOScheduler(TrialScheduler):
    """Forecasts every trial's learning curve, and gives the workers to those most likely to win.

    Args:
        metric: The reported key to optimise, in any unit. By default Tune's.
        mode: "min" or "max". By default Tune's.
        max_t: Length of a full trial; a trial is stopped there. A key ("train/epochs" if nested)
            or a function of the configuration gives each trial its own. By default from `stop=`,
            or learned from the trials that end by themselves.
        budget: Total progress over all trials, spent in full; or a duration such as "40h" for
            the sum of their running time, times any GPUs. By default the run takes less than
            ASHA would on as many samples.
        time_attr: The reported key that measures progress, and the unit of the lengths here.
        grace_period: No started trial is killed before this much progress.
        pause: False only continues or stops, for checkpoints that lack the optimiser's state.
        start_all: True gives every sample at least one report.
        policy: "default", "paper" (the published constants), "mfpi-random" (ifBO's rule) or a
            `dabo.policy.Policy`.
        seed: Seeds the scheduler's own choices. By default it follows NumPy's global generator,
            as Tune's samples do.
        model: Path to forecaster weights other than the bundled ones.
        warm_start: Earlier runs of this task or a related one: a Tune experiment's folder or URI,
            a saved study, any logs that `dabo.logs` reads, a list of those, or a folder of many.
        delete_checkpoints: Delete checkpoints once they can no longer be needed.
        log_scale: True judges a positive metric by its ratios, and False by its differences. By
            default ratios of the gap to the metric's bound count, where it has one.
        bounds: (low, high) that the metric cannot pass; either may be None. By default zero and
            one are taken for bounds while the values agree.
        thoroughness: With no budget, above 1 searches longer and below 1 stops sooner.
        propose: Whether configurations come from the model, over the whole space, or are chosen
            among Tune's random samples. By default from the model, unless there is a
            `search_alg`, a `grid_search` or `start_all`.
        baseline: The configuration to beat. It starts first and is trained to its end. Keys that
            it leaves out are sampled.
        constraints: Limits on other reported metrics, such as ["latency_ms <= 20"].
        score: A trial is worth its "best" step, or its "last". By default a step counts if its
            model can be had: it has a checkpoint, or it is the trial's end.
        repeat: One key and its seeds or folds, such as {"seed": [0, 1, 2]}. A configuration is
            worth its mean over them.
        objectives: Further reported metrics to trade against the main one, such as
            {"latency_ms": "min"}. `front` has the results.
        trial_timeout_s: A trial that is silent for this long fails, and its slot is freed.
        goal: The run ends once its winner is as good as this.
        max_failures: How often a trial that was ended from outside is tried again; -1 is no
            limit. By default, until it has died four times with no new report.
        reduction_factor, brackets, stop_last_trials: ASHA's arguments. They have no effect.
    """

    supports_buffered_results = False

    def __init__(
        self,
        metric: str | None = None,
        mode: str | None = None,
        *,
        max_t: float | str | Callable[[Config], float] | None = None,
        budget: float | str | timedelta | None = None,
        time_attr: str = "training_iteration",
        grace_period: float | None = None,
        pause: bool = True,
        start_all: bool = False,
        policy: str | Policy = "default",
        seed: int | None = None,
        model: str | os.PathLike[str] | None = None,
        warm_start: Source | Sequence[Source] | None = None,
        delete_checkpoints: bool = False,
        log_scale: bool | None = None,
        bounds: Bounds | None = None,
        thoroughness: float = 1,
        propose: bool | None = None,
        baseline: Mapping[str, Any] | None = None,
        constraints: Sequence[str] | None = None,
        score: str | None = None,
        repeat: Mapping[str, Iterable[Any]] | None = None,
        objectives: Mapping[str, str] | None = None,
        trial_timeout_s: float | None = None,
        goal: float | None = None,
        max_failures: int | None = None,
        reduction_factor: float | None = None,
        brackets: int | None = None,
        stop_last_trials: bool | None = None,
    ) -> None:
        super().__init__()
        _note_unused(
            reduction_factor=reduction_factor, brackets=brackets, stop_last_trials=stop_last_trials
        )
        own_lengths = None
        if isinstance(max_t, str) or callable(max_t):
            own_lengths, max_t = max_t, None
        self._arguments = self._settings = Settings(
            metric=metric,
            mode=mode,
            max_t=max_t,
            budget=checked_budget(budget),
            time_attr=time_attr,
            grace_period=grace_period,
            pause=pause,
            start_all=start_all,
            policy=policy,
            seed=seed,
            model=model,
            warm_start=checked_sources(warm_start) or None,
            delete_checkpoints=delete_checkpoints,
            log_scale=log_scale,
            bounds=checked_bounds(bounds),
            thoroughness=checked_thoroughness(thoroughness),
            propose=propose,
            own_lengths=own_lengths,
            baseline=checked_baseline(baseline),
            constraints=tuple(map(str, parse_constraints(constraints))),
            score=checked_score(score, "saved"),
            repeat=checked_repeat(repeat),
            objectives=checked_objectives(objectives),
            trial_timeout_s=trial_timeout_s,
            goal=goal,
            max_failures=max_failures,
        )
        Search(Record(), None, policy, model, seed=seed)  # refuses wrong ones now
        self._forget_run()

    def _forget_run(self) -> None:
        self._controller: Any = None
        self._tune: Controller | None = None
        self._run: TuneRun | None = None

    def __getstate__(self) -> dict[str, Any]:
        # A pickle holds only the arguments: a restore reads the rest from the run's record.
        return {**vars(self), "_controller": None, "_tune": None, "_run": None}

    @property
    def metric(self) -> str | None:
        return self._settings.metric

    @property
    def record(self) -> Record:
        """Every trial, report and decision of the run so far."""
        return self._started().state

    @property
    def experiment_path(self) -> str:
        """The run's folder."""
        return self._started().experiment

    @property
    def best(self) -> BestStep | None:
        """The report that is expected to be worth most, with its checkpoint."""
        return best_step(self._started().experiment, self._started().filesystem)

    @property
    def front(self) -> list[BestStep]:
        """The reports that no other beats on every objective. `best` is the first."""
        return best_front(self._started().experiment, self._started().filesystem)

    @property
    def baseline(self) -> Baseline | None:
        """Its trial (an index into `record.trials`), its whole configuration and its best value."""
        return self.record.baseline

    def decision_table(self) -> "DataFrame":
        """One row for each decision, with its reason and forecast."""
        from dabo.report import decision_table

        return decision_table(self.record)

    def plot(self) -> "Figure":
        """The run's curves and its best value over time, for a notebook."""
        from dabo.report import plot

        return plot(self.record)

    def _started(self) -> TuneRun:
        if self._run is None:
            raise DaboError(
                "this scheduler object has run nothing. For a restored run, use "
                "dabo.best_step(results.experiment_path) or dabo.read_record(...)"
            )
        return self._run

    def searcher(self) -> Searcher:
        """A `search_alg` through which this scheduler proposes from the whole space."""
        seed = self._arguments.seed
        return DABOSearcher(int(np.random.randint(2**31)) if seed is None else seed)

    def set_search_properties(self, metric: str | None, mode: str | None, **spec: Any) -> bool:
        self._settings = self._arguments.completed(metric, mode, spec.get("stop"))
        self._forget_run()
        return True

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        if self._controller is not None:
            return
        self._controller = tune_controller
        if missing := names.missing(tune_controller, trial):
            warn(
                f"this version of Ray lacks {', '.join(missing)}, so trials start in Tune's order "
                "and are only continued or stopped. See docs/clusters.md for the tested versions"
            )
        else:
            self._tune = Controller(tune_controller, _Listener(self), self._status)

    def _begin(self) -> TuneRun:
        """The run, set up once Tune has created its first trial or restored all of them."""
        if self._run is None:
            settings = self._settings
            if settings.seed is None and not is_restored(self._controller):
                settings = replace(settings, seed=_numpy_seed())
            self._run = TuneRun(settings, self._controller, self._tune)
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
        # In a notebook, Tune puts this text into its page as it is.
        return html.escape(self._status()) if IS_NOTEBOOK else self._status()

    def _status(self) -> str:
        from dabo.report.status import Status

        try:
            return str(Status.of(self.record, self._settings.model))
        except Exception as error:  # it would abort the whole experiment
            return f"DABO status: not available ({error})"


def _note_unused(**asha_arguments: Any) -> None:
    if given := [name for name, value in asha_arguments.items() if value is not None]:
        have = "has" if len(given) == 1 else "have"
        warn(f"ASHA's {', '.join(given)} {have} no effect: trials are judged by their forecasts")


def _numpy_seed() -> int:
    """`np.random.seed` repeats a run of ASHA. Nothing is drawn, so Tune's samples stay the same."""
    return zlib.crc32(pickle.dumps(np.random.get_state(legacy=False)))


class _Listener(Callback):
    """Passes on the events that Tune tells callbacks but not schedulers."""

    def __init__(self, scheduler: DABOScheduler) -> None:
        self._scheduler, self._begin = scheduler, scheduler._begin
        self._saving = ExitStack()

    def setup(self, *args: Any, **info: Any) -> None:
        self._begin()  # reached only in a restore, before Tune asks whether anything is left

    def on_trial_start(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        if tune := self._scheduler._tune:
            tune.note_started(trial)

    def on_checkpoint(
        self, iteration: int, trials: Any, trial: Trial, *_: Any, **info: Any
    ) -> None:
        self._saving.enter_context(keeping_all(trial))  # it could delete the winner's

    def on_trial_save(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self._saving.close()
        self._begin().on_save(trial)

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        self._begin().on_turn_end()

    def on_experiment_end(self, trials: Any, **info: Any) -> None:
        if run := self._scheduler._run:  # not if setting it up is what ended the experiment
            run.on_end()
