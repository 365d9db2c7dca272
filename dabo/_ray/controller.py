"""Tune's event loop."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any
from unittest.mock import patch

import ray
from ray.tune import Callback
from ray.tune.experiment import Trial
from ray.tune.experimental.output import ProgressReporter
from ray.tune.logger import JsonLoggerCallback, TBXLoggerCallback
from ray.tune.stopper import CombinedStopper, TimeoutStopper

from dabo._ray.failures import make_resilient
from dabo._ray.samples import SampleSource


def _unwrapped(controller: Any) -> Any:
    return vars(controller).get("_tune_controller", controller)


def is_restored(controller: Any) -> bool:
    return bool(_unwrapped(controller).resumed)


class Controller:
    """Tune's event loop, taken over: it learns of a trial, and starts it, only when asked to."""

    def __init__(self, controller: Any, listener: Callback, status: Callable[[], str]) -> None:
        self._tune = _unwrapped(controller)
        self.samples = SampleSource(self._tune)
        self._logged: set[str] = set()
        self._waiting: list[Trial] = []
        """Started, with no worker asked for yet."""
        self._retried: set[Trial] = set()
        self._tune.update_max_pending_trials(-1)
        callbacks = self._tune._callbacks._callbacks
        for callback in callbacks:
            if isinstance(callback, JsonLoggerCallback | TBXLoggerCallback):
                _open_logs_once(callback)
            elif isinstance(callback, ProgressReporter):
                _add_to_heartbeat(callback, status)
        self._tune._callbacks._callbacks = [*callbacks, listener]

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

    def admit(self, trial: Trial) -> None:
        """Make a sample one of Tune's trials, parked."""
        with patch.object(self._tune, "_placeholder_resolvers", None):  # its config is settled
            self._tune.add_trial(trial)
        self.park(trial)

    def withdraw(self, trial: Trial) -> None:
        """Take back a trial that Tune added before the scheduler could say no."""
        tune = self._tune
        assert self.samples.awaits(trial.trial_id)
        tune._set_trial_status(trial, Trial.PAUSED)
        for group in tune._trials, tune._live_trials, tune._paused_trials, tune._trials_to_cache:
            group.remove(trial)

    def park(self, trial: Trial) -> None:
        """Hold a trial that has no worker. PAUSED trials start only when the scheduler says."""
        self._tune._set_trial_status(trial, Trial.PAUSED)
        self._tune._live_trials.add(trial)
        trial.init_local_path()
        self.changed(trial)

    def retry_if(self, accepts: Callable[[Trial, Exception], bool]) -> None:
        """Beside the retries that Tune's own `max_failures` allows."""

        def retries(trial: Trial, error: Exception) -> bool:
            (self._retried.add if accepts(trial, error) else self._retried.discard)(trial)
            return trial in self._retried

        make_resilient(self._tune, retries)

    def spare(self, trial: Trial) -> bool:
        """Withdraw a failure that befell the trial as it took over another's worker.

        Tune retries none of these, whatever `max_failures` allows. A lost node is the usual cause.
        """
        may_retry = trial.max_failures or trial in self._retried
        if trial not in self._tune._resetting_trials or not may_retry:
            return False
        self._tune._resetting_trials.remove(trial)
        self.park(trial)
        return True

    def changed(self, trial: Trial) -> None:
        self._tune._mark_trial_to_checkpoint(trial)

    def is_idle(self, trial: Trial) -> bool:
        """Alive, but with no worker and none to come: parked, or due for a retry."""
        return self._lacks_worker(trial) and trial not in self._waiting

    def _lacks_worker(self, trial: Trial) -> bool:
        alive = trial.status in (Trial.PAUSED, Trial.PENDING)
        return alive and trial not in self._tune._trial_to_actor

    def is_queueing(self, trial: Trial) -> bool:
        """Whether it has asked for a worker, and the cluster has yet to find the resources."""
        actor = self._tune._trial_to_actor.get(trial)
        return actor is not None and not self._tune._actor_manager.is_actor_started(actor)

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
        self.samples.answer(trial)
        self.close_logs(trial)
        self._tune._schedule_trial_stop(trial)
        self._tune._live_trials.discard(trial)

    def time_out(self, trial: Trial, error: Exception) -> None:
        """Fail a trial that hangs, and kill its worker, which would ignore a request to stop."""
        tune = self._tune
        if (actor := tune._trial_to_actor.pop(trial, None)) is not None:
            tune._actor_to_trial.pop(actor)
            tune._actor_manager.clear_actor_task_futures(actor)
            tune._actor_manager.remove_actor(actor, kill=True)
            trial.set_ray_actor(None)
        tune._process_trial_failure(trial, error)

    def close_logs(self, trial: Trial) -> None:
        if trial.trial_id in self._logged:
            self.note_ended(trial)
            self._tune._callbacks.on_trial_complete(
                iteration=self._tune._iteration, trials=self._tune.get_trials(), trial=trial
            )

    def note_ended(self, trial: Trial) -> None:
        self._logged.discard(trial.trial_id)


def _add_to_heartbeat(reporter: Any, status: Callable[[], str]) -> None:
    """Tune's output in a terminal, unlike that in a notebook, leaves out `debug_string`."""
    original = reporter._print_heartbeat
    reporter._print_heartbeat = lambda *lines, **options: original(*lines, status(), **options)


def _open_logs_once(logger: Any) -> None:
    """Keep a paused trial's files open. At each resume Tune would replace `result.json` with its
    older copy in storage, and could overwrite a TensorBoard file made in the same second."""
    opened: set[str] = set()

    def log_trial_start(trial: Trial) -> None:
        if trial.trial_id not in opened:
            opened.add(trial.trial_id)
            type(logger).log_trial_start(logger, trial)

    logger.log_trial_start = log_trial_start
