"""Every kind of trainable that Tune's PAUSE would hurt.

Missing and sparse checkpoints are in test_one_path.py, and in tests/method/test_driver.py.
"""

import pytest
import ray
from ray import tune

from dabo import DABOScheduler


def interleaving(**arguments):
    """Every sample starts, so on one slot the first ones must step aside."""
    return DABOScheduler(**{"max_t": 12, "budget": 48, "start_all": True, "seed": 0, **arguments})


@pytest.mark.parametrize("has_counter", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_function_that_saves_but_never_loads_is_noticed(lab, foresight, has_counter):
    def report(config, step):
        return {"loss": lab.loss_at(config["x"], step)} | ({"epoch": step} if has_counter else {})

    train = lab.function(loads=False, report=report)
    scheduler = interleaving(max_t=None, budget=60)
    run = lab.run(train, scheduler, num_samples=8, stop={"training_iteration": 12})

    assert len(run.warnings) == 1
    assert "never loads" in run.warnings[0]
    assert all(d.step <= 3 for d in run.record.decisions if d.action == "pause")
    actions = [decision.action for decision in run.record.decisions]
    second_resume = [i for i, action in enumerate(actions) if action == "resume"][:2][-1]
    assert "pause" not in actions[second_resume:]
    finished = [d.trial for d in run.record.decisions if d.action == "finish"]
    # Without a counter, the first trial to start over may end before the proof is in.
    for trial in (run.record.trials[index] for index in finished[not has_counter :]):
        assert run.trained[trial.id][-12:] == list(range(1, 13))
        assert trial.reports[-1].value == lab.loss_at(trial.config["x"], 12)
    assert len(finished) > 1


def test_class_without_save_checkpoint_is_stop_only(lab):
    run = lab.run(lab.trainable_class(saves=False), num_samples=4)
    run.assert_nothing_wasted_or_lost()
    assert not run.actions["pause"]
    assert len(run.warnings) == 1


@pytest.mark.slow
def test_class_without_reset_config_survives_reuse_actors(lab):
    scheduler = DABOScheduler(max_t=2, budget=4, start_all=True, seed=0)
    run = lab.run(lab.trainable_class(resets=False), scheduler, num_samples=2)
    run.assert_nothing_wasted_or_lost()
    assert run.record.spent == 4
    assert len(run.warnings) == 1
    assert "reset_config" in run.warnings[0]


@pytest.mark.parametrize(
    "kind", ["function", pytest.param("trainable_class", marks=pytest.mark.slow)]
)
def test_a_switch_waits_for_the_freed_worker_and_asks_ray_for_nothing(lab, foresight, kind):
    # A request that is withdrawn at once can cost the cluster its CPU for good.
    before = len(ray.util.placement_group_table())
    run = lab.run(getattr(lab, kind)(), interleaving(), slots=2, max_concurrent_trials=1)
    run.assert_nothing_wasted_or_lost()
    assert run.actions["resume"]
    assert run.fates["finished"]
    assert len(ray.util.placement_group_table()) == before + 1


@pytest.mark.slow
def test_ray_train_inside_a_trial_is_stop_only(lab):
    loss_at, storage = lab.loss_at, str(lab.folder / "train")

    def launch(config):
        import tempfile

        # By their full names, since Train v2 is not the default in the oldest Ray.
        from ray.train import Checkpoint
        from ray.train.v2.api.config import RunConfig, ScalingConfig
        from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
        from ray.train.v2.api.train_fn_utils import report
        from ray.tune.integration.ray_train import TuneReportCallback

        def worker():
            for step in range(1, 5):
                with tempfile.TemporaryDirectory() as folder:
                    checkpoint = Checkpoint.from_directory(folder)
                    report({"loss": loss_at(config["x"], step)}, checkpoint=checkpoint)

        DataParallelTrainer(
            worker,
            scaling_config=ScalingConfig(num_workers=1),
            run_config=RunConfig(
                name=tune.get_context().get_trial_id(),
                storage_path=storage,
                callbacks=[TuneReportCallback()],
            ),
        ).fit()

    # The first trial ends by itself: with no dashboard, Ray Train never frees a stopped one's CPU.
    scheduler = DABOScheduler(start_all=True, seed=0)
    options = {"slots": 2, "max_concurrent_trials": 1, "reuse_actors": False}
    run = lab.run(launch, scheduler, num_samples=2, **options)
    assert [len(trial.starts) for trial in run.record.trials] == [1, 1]
    assert run.record.best()[1].step == 4
    assert "saves no checkpoints" in run.warnings[0]
