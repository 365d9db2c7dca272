"""Trials that are ended from outside, and those that fail by themselves."""

import os
import signal
import time

import pytest
from ray import tune
from ray.exceptions import NodeDiedError, OutOfMemoryError, RayActorError, RayTaskError

from dabo import DaboError, DABOScheduler
from dabo._history.events import Ended
from dabo._ray.failures import PreemptedError, came_from_outside
from dabo.schedulers.tune._run.retries import Retries


@pytest.mark.parametrize(
    ("limit", "steps", "granted", "blameless"),
    [
        (None, [1, 2, 3, 4, 5, 6], 6, True),
        (None, [1, 2, 2, 2, 2], 4, False),
        (0, [1], 0, True),
        (2, [1, 2, 3], 2, True),
        (1, [0, 0], 1, False),
        (-1, [0] * 9, 9, False),
    ],
)
def test_how_often_a_trial_is_tried_again(limit, steps, granted, blameless):
    retries = Retries(limit)
    answers = [retries.grants(0, step, from_outside=True) for step in steps]
    assert answers == [place < granted for place in range(len(steps))]
    assert retries.is_blameless(0) == blameless
    assert not retries.grants(0, 9, from_outside=False) and not retries.is_blameless(0)


def test_which_errors_come_from_outside():
    def raised(cause):
        return RayTaskError("train", "", cause)

    outside = [RayActorError(), NodeDiedError("lost"), raised(PreemptedError())]
    own = [RayActorError(actor_init_failed=True), OutOfMemoryError(""), raised(MemoryError())]
    assert all(map(came_from_outside, outside)) and not any(map(came_from_outside, own))
    with pytest.raises(DaboError, match="max_failures must be"):
        DABOScheduler(max_failures=-2)


@pytest.mark.slow
@pytest.mark.parametrize("max_failures", [None, 0])
def test_a_killed_worker_goes_on_by_default_and_an_error_does_not(lab, max_failures):
    marker = lab.folder / "killed"

    def die(config, step):
        if config["x"] == 0.3 and step == 4 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if config["x"] == 0.5:
            raise MemoryError

    run = lab.run(
        lab.function(steps=5, before=die),
        DABOScheduler(max_t=5, grace_period=5, budget=10, seed=0, max_failures=max_failures),
        config={"x": tune.grid_search([0.3, 0.5])},
        num_samples=1,
        raise_on_failed_trial=False,
    )
    ends = {e.trial: (e.fate, e.from_outside) for e in run.record.events if isinstance(e, Ended)}
    killed = ("failed", True) if max_failures == 0 else ("finished", False)
    assert ends == {0: killed, 1: ("failed", False)}
    assert run.trained[run.record.trials[0].id] == [1, 2, 3, 4, 5][: 3 if max_failures == 0 else 5]
    assert [trial.num_failures for trial in run.analysis.trials] == [1, 1]


@pytest.mark.slow
def test_a_stop_signal_waits_for_the_save_of_a_reported_step(lab):
    class SavesSlowly(lab.trainable_class()):
        def save_checkpoint(self, checkpoint_dir):
            time.sleep(1)
            return super().save_checkpoint(checkpoint_dir)

    class OutOfTime(tune.Callback):
        def on_trial_result(self, iteration, trials, trial, result, **info):
            if result["training_iteration"] == 2:
                os.kill(os.getpid(), signal.SIGUSR1)

    options = {"num_samples": 1, "checkpoint_config": tune.CheckpointConfig(checkpoint_frequency=1)}
    run = lab.run(SavesSlowly, DABOScheduler(max_t=3, seed=0), callbacks=[OutOfTime()], **options)
    assert (run.record.spent, run.record.settings.complete) == (2, False)
    run = lab.run(SavesSlowly, DABOScheduler(max_t=3, seed=0), resume=True, **options)
    assert list(run.trained.values()) == [[1, 2, 3]]
