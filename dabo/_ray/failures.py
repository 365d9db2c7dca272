"""Tune's handling of a trial's failure, and of an interrupted run."""

import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

from ray.exceptions import NodeDiedError, RayActorError, WorkerCrashedError
from ray.tune.experiment import Trial

_SECONDS_TO_SAVE = 60


class PreemptedError(Exception):
    """A process that a trial depends on was ended from outside."""


def came_from_outside(error: BaseException) -> bool:
    """Whether a process or a node was lost, and not for want of memory or in its own set-up."""
    cause = getattr(error, "cause", None) or error
    if isinstance(cause, RayActorError):
        return not cause.actor_init_failed and "NODE_OUT_OF_MEMORY" not in str(cause)
    return isinstance(cause, PreemptedError | NodeDiedError | WorkerCrashedError)


def make_resilient(tune: Any, retries: Callable[[Trial, Exception], bool]) -> None:
    """Have Tune's loop retry the failures that `retries` accepts, whatever its `max_failures`, and
    finish the saves that are under way when it is interrupted.

    By a subclass, since Tune would store an attribute of the object in its snapshot.
    """

    class Resilient(type(tune)):  # type: ignore[misc]
        def _process_trial_failure(self, trial: Trial, exception: Exception) -> None:
            allowed = -1 if retries(trial, exception) else trial.max_failures
            with patch.object(trial, "max_failures", allowed):
                super()._process_trial_failure(trial, exception)

        def checkpoint(self, force: bool = False, wait: bool = False) -> None:
            if wait:  # only the run's last snapshot is waited for
                _finish_saves(self)
            super().checkpoint(force, wait)

    tune.__class__ = Resilient


def _finish_saves(tune: Any) -> None:
    """A step that was reported but not saved would be trained again after a restore."""
    deadline = time.monotonic() + _SECONDS_TO_SAVE
    with patch.object(tune, "_schedule_trial_train"):
        while any(t.is_saving for t in tune.get_live_trials()) and time.monotonic() < deadline:
            tune._actor_manager.next(timeout=0.1)
