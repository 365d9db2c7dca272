"""Every private name of Ray Tune that the scheduler uses, behind one adapter.

Tune's scheduler interface can pause a trial but cannot hold a new one back, see a time budget or
learn that the run has ended. `missing_names` is checked at start-up; where it finds any, the
scheduler does without this file.
"""

import math
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import PurePosixPath
from typing import Any

import ray
from ray.tune import Callback, Checkpoint
from ray.tune.experiment import Trial
from ray.tune.logger import JsonLoggerCallback, TBXLoggerCallback
from ray.tune.search import ConcurrencyLimiter
from ray.tune.search.variant_generator import parse_spec_vars
from ray.tune.stopper import CombinedStopper, TimeoutStopper
from ray.tune.utils import flatten_dict

_CONTROLLER_NAMES = (
    "_actor_cache.increase_max",
    "_actor_cache.has_cached_object",
    "_actor_manager.num_pending_actors",
    "_callbacks._callbacks",
    "_iteration",
    "_live_trials",
    "_mark_trial_to_checkpoint",
    "_reuse_actors",
    "_schedule_trial_actor",
    "_schedule_trial_stop",
    "_set_trial_status",
    "_staged_trials",
    "_stopper",
    "_trial_to_actor",
    "search_alg._finished",
    "update_max_pending_trials",
)
_TRIAL_NAMES = (
    "_Trial__unresolved_config",
    "run_metadata.checkpoint_manager._checkpoint_results",
    "run_metadata.checkpoint_manager._latest_checkpoint_result",
    "storage.current_checkpoint_index",
)
_SESSION = "ray.train._internal.session"


def missing_names(controller: Any, trial: Trial) -> list[str]:
    wanted = [
        *((_unwrapped(controller), name) for name in _CONTROLLER_NAMES),
        *((trial, name) for name in _TRIAL_NAMES),
        (sys.modules.get(_SESSION), "_TrainingResult"),
        (TimeoutStopper(1), "_budget"),
        (CombinedStopper(), "_stoppers"),
        (ray, "_private.worker._global_node"),
    ]
    return [name for owner, name in wanted if not _has(owner, name)]


def _has(owner: Any, dotted: str) -> bool:
    try:
        reduce(getattr, dotted.split("."), owner)
    except AttributeError:
        return False
    return True


def _unwrapped(controller: Any) -> Any:
    return vars(controller).get("_tune_controller", controller)


def is_restored(controller: Any) -> bool:
    return bool(_unwrapped(controller).resumed)


def searchers(controller: Any) -> Iterator[Any]:
    """Tune's search algorithm, then each searcher that it wraps."""
    searcher = controller.search_alg
    while searcher is not None:
        yield searcher
        searcher = getattr(searcher, "searcher", None)


def samples_asked_for(controller: Any) -> int:
    """How many of the run's first samples are points to evaluate or the first pass of a grid."""
    *_, searcher = searchers(controller)
    if iterators := getattr(searcher, "_iterators", None):
        samples = iterators[0]
        *_, grids = parse_spec_vars(samples.unresolved_spec)
        cells = math.prod(len(grid.categories) for _, grid in grids)
        others = max(0, samples.num_samples - samples.num_points_to_evaluate - bool(grids))
        return int(searcher.total_samples - others * cells)
    points = getattr(searcher, "_points_to_evaluate", None) or ()
    if isinstance(points, int):  # HyperOpt counts the points that are still to come
        return points + len(controller.get_trials())
    return len(points)


def has_reported(trial: Trial) -> bool:
    # `has_reported_at_least_once` turns true as soon as anyone reads `last_result`.
    return "training_iteration" in trial.run_metadata.last_result


def unresolved_config(trial: Trial) -> dict[str, Any]:
    """The configuration as a searcher sees it, with placeholders for values that are objects."""
    return getattr(trial, "_Trial__unresolved_config", trial.config)


def is_function(unresolved: Any) -> bool:
    """Whether a value of `unresolved_config` stands for a `sample_from`."""
    return isinstance(unresolved, list | tuple) and list(unresolved[:1]) == ["__fn_ph"]


def register_checkpoint(trial: Trial, name: str, result: dict[str, Any]) -> None:
    """Tell a restored trial of a checkpoint that it saved after Tune's last snapshot."""
    checkpoint = Checkpoint(f"{trial.path}/{name}", trial.storage.storage_filesystem)
    trial.on_checkpoint(sys.modules[_SESSION]._TrainingResult(checkpoint, result))
    number = name.rpartition("_")[2]
    if number.isdigit():
        trial.storage.current_checkpoint_index = int(number)


def forget_checkpoints(trial: Trial, keep: Callable[[str], bool]) -> list[Checkpoint]:
    """Drop the checkpoints whose folder names `keep` refuses, and return them for deletion."""
    manager = trial.run_metadata.checkpoint_manager
    known = manager._checkpoint_results
    dropped = [each for each in known if not keep(PurePosixPath(each.checkpoint.path).name)]
    manager._checkpoint_results = [each for each in known if each not in dropped]
    if manager._latest_checkpoint_result in dropped:
        manager._latest_checkpoint_result = manager.best_checkpoint_result
    trial.run_metadata.invalidate_cache()
    return [each.checkpoint for each in dropped]


class Controller:
    """Tune's event loop, taken over: it creates and starts trials only when asked to."""

    def __init__(self, controller: Any, listener: Callback) -> None:
        self._tune = _unwrapped(controller)
        self._logged: set[str] = set()
        self._waiting: list[Trial] = []
        """Started, with no worker asked for yet."""
        self._tune.update_max_pending_trials(-1)
        callbacks = self._tune._callbacks._callbacks
        for callback in callbacks:
            if isinstance(callback, JsonLoggerCallback | TBXLoggerCallback):
                _open_logs_once(callback)
        self._tune._callbacks._callbacks = [*callbacks, listener]

    @property
    def search_alg(self) -> Any:
        return self._tune.search_alg

    @property
    def finished(self) -> bool:
        return bool(self._tune.is_finished())

    @property
    def reuses_actors(self) -> bool:
        return bool(self._tune._reuse_actors)

    def stop_reusing_actors(self) -> None:
        self._tune._reuse_actors = False

    @property
    def owns_cluster(self) -> bool:
        """Whether this process started Ray itself, so that no autoscaler is watching."""
        node = ray._private.worker._global_node
        return node is not None and bool(node.head)

    @property
    def seconds_left(self) -> float | None:
        stoppers = [self._tune._stopper]
        for stopper in stoppers:
            if isinstance(stopper, TimeoutStopper):
                return max(0.0, float(stopper._budget))
            if isinstance(stopper, CombinedStopper):
                stoppers.extend(stopper._stoppers)
        return None

    @property
    def max_concurrent(self) -> int | None:
        return min((each.max_concurrent for each in self._limiters()), default=None)

    def _limiters(self) -> list[Any]:
        return [
            each
            for each in searchers(self._tune)
            if (each is self.search_alg or isinstance(each, ConcurrencyLimiter))
            and getattr(each, "max_concurrent", None)
        ]

    @contextmanager
    def _unlimited(self) -> Iterator[None]:
        """Tune's limit counts paused trials. It is lifted only briefly, so snapshots keep it."""
        limits = [(limiter, limiter.max_concurrent) for limiter in self._limiters()]
        for limiter, _ in limits:
            _set_limit(limiter, sys.maxsize)
        try:
            yield
        finally:
            for limiter, limit in limits:
                _set_limit(limiter, limit)

    def draw(self) -> Trial | None:
        """A new trial from the search algorithm, parked."""
        with self._unlimited():
            trial = self.search_alg.next_trial()
        if trial is not None:
            self._tune.add_trial(trial)
            self.park(trial)
        return trial

    def reopen_search(self) -> None:
        self.search_alg._finished = False

    def park(self, trial: Trial) -> None:
        """Hold a trial that has no worker. PAUSED trials start only when the scheduler says."""
        self._tune._set_trial_status(trial, Trial.PAUSED)
        self._tune._live_trials.add(trial)
        trial.init_local_path()
        self.changed(trial)

    def changed(self, trial: Trial) -> None:
        self._tune._mark_trial_to_checkpoint(trial)

    def is_idle(self, trial: Trial) -> bool:
        """Alive, but with no worker and none to come: parked, or due for a retry."""
        return self._lacks_worker(trial) and trial not in self._waiting

    def _lacks_worker(self, trial: Trial) -> bool:
        alive = trial.status in (Trial.PAUSED, Trial.PENDING)
        return alive and trial not in self._tune._trial_to_actor

    def start(self, trial: Trial) -> None:
        """Queue a trial for `find_workers`. From now on Tune keeps a freed worker for it."""
        self._tune._set_trial_status(trial, Trial.PENDING)
        if trial not in self._tune._staged_trials:
            self._tune._staged_trials.add(trial)
            self._tune._actor_cache.increase_max(trial.placement_group_factory)
        self._waiting.append(trial)

    def find_workers(self, leaving: Iterable[Trial]) -> None:
        """Ask for a worker for each queued trial, unless a `leaving` one is about to free its own.

        Tune would ask anyway, and withdraw the request a moment later. Ray can lose the resources
        of a placement group for good if it is withdrawn while being placed.
        """
        tune = self._tune
        # Older requests have first claim on a freed worker, or they could wait for ever.
        inherits = self.reuses_actors and not tune._actor_manager.num_pending_actors
        coming = Counter(t.placement_group_factory for t in leaving if t in tune._trial_to_actor)
        queued, self._waiting = self._waiting, []
        for trial in filter(self._lacks_worker, queued):
            shape = trial.placement_group_factory
            if inherits and coming[shape] and not tune._actor_cache.has_cached_object(shape):
                coming[shape] -= 1
                self._waiting.append(trial)
            else:
                tune._schedule_trial_actor(trial)

    def note_started(self, trial: Trial) -> None:
        self._logged.add(trial.trial_id)

    def retire(self, trial: Trial) -> None:
        """End an idle trial. `stop_trial` would hide its last result from the searcher, and
        would tell loggers of trials that they never saw, on which MLflow's fails."""
        result = flatten_dict(trial.last_result) if has_reported(trial) else None
        self.search_alg.on_trial_complete(trial.trial_id, result=result)
        self.close_logs(trial)
        self._tune._schedule_trial_stop(trial)
        self._tune._live_trials.discard(trial)

    def close_logs(self, trial: Trial) -> None:
        if trial.trial_id in self._logged:
            self.note_ended(trial)
            self._tune._callbacks.on_trial_complete(
                iteration=self._tune._iteration, trials=self._tune.get_trials(), trial=trial
            )

    def note_ended(self, trial: Trial) -> None:
        self._logged.discard(trial.trial_id)

    def snapshot(self) -> None:
        self._tune.checkpoint(force=True)


def _set_limit(limiter: Any, limit: int) -> None:
    limiter.max_concurrent = limit
    if isinstance(limiter, ConcurrencyLimiter):
        limiter.searcher.set_max_concurrency(limit)


def _open_logs_once(logger: Any) -> None:
    """Keep a paused trial's files open. At each resume Tune would replace `result.json` with its
    older copy in storage, and could overwrite a TensorBoard file made in the same second."""
    opened: set[str] = set()

    def log_trial_start(trial: Trial) -> None:
        if trial.trial_id not in opened:
            opened.add(trial.trial_id)
            type(logger).log_trial_start(logger, trial)

    logger.log_trial_start = log_trial_start
