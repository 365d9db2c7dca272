"""A run under Tune goes on in a changed space."""

import pytest
from ray import tune

import dabo
from dabo import DaboError, DABOScheduler


@pytest.mark.slow
@pytest.mark.parametrize("propose", [True, False])
def test_an_ended_run_goes_on_in_the_wider_space(lab, propose):
    def report(config, step):
        assert config["kind"] in (int, float) and config["twice"] == 2 * config["net"]["x"]
        return {"loss": lab.loss_at(config["net"]["x"], step)}

    def run(**options):
        space = {
            "net": {"x": tune.uniform(0.8, 1), "depth": 3},
            "kind": tune.choice([int, float]),
            "twice": tune.sample_from(lambda config: 2 * config["net"]["x"]),
        }
        scheduler = DABOScheduler(max_t=2, seed=0, propose=propose)
        return lab.run(
            lab.function(2, report=report), scheduler, config=space, num_samples=4, **options
        )

    before = run().record
    for changes, message in [
        ({"x": 1}, "has no 'x'"),
        ({"kind": tune.choice([1, 2])}, "no objects"),
        ({"net/x": tune.choice([int])}, "no objects"),
    ]:
        with pytest.raises(DaboError, match=message):
            dabo.set_space(lab.experiment, changes)
    dabo.set_space(lab.experiment, {"net": {"x": tune.uniform(0, 1)}})
    after = run(resume=True)
    after.assert_nothing_wasted_or_lost()
    assert after.record.decisions[: len(before.decisions)] == before.decisions
    best = dabo.best_step(lab.experiment)
    assert best.config["net"]["x"] < 0.8 and best.config["net"]["depth"] == 3
    assert after.record.configurations <= 8
    dabo.set_space(lab.experiment, {"net/x": tune.uniform(0, 1)})  # which it is already
    assert dabo.read_record(lab.experiment).settings.complete


def test_a_live_grid_takes_up_new_cells(lab):
    class Widen(tune.Callback):
        def on_trial_result(self, iteration, trials, trial, result, **info):
            dabo.set_space(lab.experiment, {"x": tune.grid_search([0.3, 0.7, 0.9])})

    scheduler, space = DABOScheduler(max_t=2, seed=0), {"x": tune.grid_search([0.7, 0.9])}
    run = lab.run(lab.function(2), scheduler, config=space, num_samples=1, callbacks=[Widen()])
    run.assert_nothing_wasted_or_lost()
    assert sorted(trial.config["x"] for trial in run.analysis.trials) == [0.3, 0.7, 0.9]
    assert scheduler.best.config == {"x": 0.3}
