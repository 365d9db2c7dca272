import pytest
from ray import tune

from dabo import DaboError, Study

SPACE = {
    "x": tune.uniform(0, 1),
    "rate": tune.uniform(0, 1),
    "train": {"epochs": tune.choice([3, 8, 20])},
}


def epochs(config):
    return config["train"]["epochs"]


def run(toy, study, jobs=1000):
    return toy.run(study, lambda config, step: toy.loss(config, step / epochs(config)), jobs)


@pytest.mark.parametrize("max_t", ["train/epochs", epochs])
@pytest.mark.parametrize("options", [{"budget": 90}, {"grace_period": 5}])
def test_no_job_passes_a_trials_own_length_and_reaching_it_is_finishing(
    toy, scripted, max_t, options
):
    knows = scripted(lambda config, share: toy.loss(config, 20 * share / epochs(config)), 0.005)
    study = Study(SPACE, max_t=max_t, seed=0, model=knows, **options)
    assert all(job.stop <= epochs(job.config) for job in run(toy, study))
    for trial in study.trials:
        assert (trial.status == "finished") == (trial.step == epochs(trial.config))
    for decision in study.decisions:
        assert (decision.horizon or 0) <= epochs(study.trials[decision.trial].config)
    assert study.best.step == epochs(study.best.config)
    assert study.spent == options.get("budget", study.spent)


def test_a_forecast_is_of_the_trials_own_end(toy):
    study = Study(max_t="n", candidates=[{"n": 4}, {"n": 30}])
    for step in range(1, 5):
        study.tell(0, step, 1 / step)
    assert study.forecast(0).quantile(0.05) == study.forecast(0).quantile(0.95) == 0.25


def test_a_saved_study_goes_on_alike_and_asks_for_its_function(toy, tmp_path):
    path = tmp_path / "study.json"
    for max_t, again in [("train/epochs", None), (epochs, epochs)]:
        study = Study(SPACE, max_t=max_t, budget=25, seed=0)
        run(toy, study, jobs=6)
        study.save(path)
        assert run(toy, Study.load(path, max_t=again)) == run(toy, study)
    with pytest.raises(DaboError, match="pass it to load as max_t"):
        Study.load(path)


@pytest.mark.parametrize(
    ("max_t", "message"),
    [("epochs", "key of the configuration, which has x, rate, train"), ("x", "whole number")],
)
def test_a_key_that_gives_no_length_is_refused(max_t, message):
    with pytest.raises(DaboError, match=message):
        Study(SPACE, max_t=max_t)
