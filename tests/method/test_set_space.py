"""A study goes on in a changed space."""

import pytest
from ray import tune

from dabo import DaboError, Study

NARROW = {"x": tune.uniform(0, 0.2), "rate": tune.uniform(0, 1)}


@pytest.mark.parametrize("budget", [None, 24])
@pytest.mark.parametrize("options", [{}, {"repeat": {"seed": [0, 1]}}], ids=str)
def test_it_goes_on_with_all_that_it_knows_also_once_saved(toy, knows, tmp_path, budget, options):
    study = Study(NARROW, max_t=4, budget=budget, seed=0, model=knows, thoroughness=0.05, **options)
    toy.run(study)
    before = [list(trial.reports) for trial in study.trials]
    assert study.done and max(trial.config["x"] for trial in study.trials) <= 0.2
    study.set_space({"x": tune.uniform(0, 1)})
    study.budget = budget and 2 * budget
    study.save(tmp_path / "study.json")
    twins = [Study.load(tmp_path / "study.json", model=knows, space=s) for s in (None, NARROW)]
    jobs = toy.run(study)
    assert [toy.run(twin) for twin in twins] == [jobs, jobs]
    assert [t.reports[: len(old)] for t, old in zip(study.trials, before, strict=False)] == before
    assert study.best.config["x"] > 0.4
    assert study.spent == sum(trial.step for trial in study.trials) == (study.budget or study.spent)


def test_a_finite_space_is_covered_once(toy):
    study = Study(
        {"x": tune.choice([0.1, 0.2]), "rate": tune.grid_search([0, 1])}, max_t=1, budget=99
    )
    toy.run(study)
    study.set_space({"x": tune.choice([0.2, 0.3, 0.4])})
    toy.run(study)
    study.set_space({"rate": tune.grid_search([0, 1, 2])})
    assert study.ask().config["rate"] == 2
    toy.run(study)
    tried = [(trial.config["x"], trial.config["rate"]) for trial in study.trials]
    assert len(tried) == len(set(tried)) == 2 + 3 * 3


def test_a_narrower_space_drops_only_samples_that_have_not_started(toy):
    study = Study({"net": {"x": tune.grid_search([1, 2, 3]), "act": abs}}, max_t=1, seed=0)
    study.tell(study.ask().trial, 1, 0.0)
    study.set_space({"net/x": tune.grid_search([3, 4])})
    jobs = toy.run(study, lambda config, step: config["net"]["x"])
    assert [job.config["net"] for job in jobs] == [{"x": x, "act": abs} for x in (3, 4)]
    assert study.best.config["net"]["x"] == 1


def test_trials_may_become_longer(toy):
    study = Study({"epochs": tune.choice([1, 2])}, max_t="epochs", budget=99, seed=0)
    toy.run(study, lambda config, step: 1 / step)
    study.set_space({"epochs": tune.choice([1, 2, 6])})
    toy.run(study, lambda config, step: 1 / step)
    assert (study.max_t, study.best.step) == (6, 6)


def test_a_bad_change_is_refused_and_changes_nothing():
    study = Study(NARROW | {"net": {"width": 8}}, repeat={"seed": [0, 1]})
    events = list(study.record.events)
    for changes, message in [
        ({"seed": 1}, "no 'seed' to change: it has x, rate, net"),
        ({"x": 1, "net/depth": 1}, "no 'net/depth'"),
        ({"x/y": 1}, "no 'x/y'"),
        ({"x": tune.uniform(1, 0)}, "lower first"),
        ([("x", 1)], "must be a dict"),
    ]:
        with pytest.raises(DaboError, match=message):
            study.set_space(changes)
    assert study.record.events == events
    with pytest.raises(DaboError, match="no space to change"):
        Study(candidates=[{"x": 0}]).set_space({"x": 1})
