import pytest
from ray import tune

from dabo import DaboError, Study
from dabo._acquisition.prior import baseline_trust

SPACE = {"x": tune.uniform(0, 1), "rate": tune.uniform(0, 1)}


@pytest.mark.parametrize("budget", [None, 40])
def test_a_poor_baseline_starts_first_is_finished_and_is_charged(toy, knows, budget):
    baseline = {"x": 0.0, "rate": 0.0}
    study = Study(SPACE, max_t=10, budget=budget, seed=0, model=knows, baseline=baseline)
    assert study.baseline.value is None
    jobs = toy.run(study)
    assert (jobs[0].trial, jobs[0].config) == (study.baseline.trial, baseline)
    assert study.baseline.value == toy.loss(baseline, 1) > study.best.value
    assert study.spent == sum(trial.step for trial in study.trials)


def test_other_workers_cannot_spend_its_steps(toy, knows):
    study = Study(max_t=10, budget=12, candidates=toy.pool(9), model=knows, baseline={"x": 2})
    jobs = list(iter(study.ask, None))
    assert [job.stop for job in jobs] == [10, 1, 1]


def test_it_goes_on_after_a_load_and_with_no_max_t(toy, tmp_path):
    study = Study(SPACE, seed=0, baseline={"x": 0.0})
    job = study.ask()
    study.tell(job.trial, 1, 1.0)
    study.save(tmp_path / "study.json")
    study = Study.load(tmp_path / "study.json")
    assert {job.trial for job in toy.run(study, lambda c, step: 1.0, jobs=8)} == {job.trial}


def test_keys_left_out_are_sampled_and_the_given_ones_kept():
    space = {
        "net": {"width": tune.randint(1, 9), "drop": tune.uniform(0, 1)},
        "lr": tune.loguniform(1e-4, 1e-2),
        "twice": tune.sample_from(lambda config: 2 * config["net"]["width"]),
    }
    config = Study(space, max_t=3, baseline={"net": {"width": 4}, "lr": 0.5}).baseline.config
    assert (config["net"]["width"], config["twice"], config["lr"]) == (4, 8, 0.5)
    assert 0 <= config["net"]["drop"] <= 1


def test_a_candidate_that_matches_is_not_run_twice(toy):
    pool = toy.pool(5)
    study = Study(max_t=3, candidates=pool, baseline={"x": pool[3]["x"]})
    assert (study.baseline.trial, len(study.trials)) == (3, 5)


@pytest.mark.parametrize(("baseline", "cause"), [({"lr": 1}, "'lr'.*x, rate"), ([1], "a dict")])
def test_a_bad_baseline_is_refused(baseline, cause):
    with pytest.raises(DaboError, match=cause):
        Study(SPACE, max_t=3, baseline=baseline)


def test_the_first_proposals_lie_near_it(scripted):
    space = {key: tune.uniform(0, 1) for key in "abcde"}
    indifferent, baseline = scripted(lambda config, share: 1.0), dict.fromkeys(space, 0.2)
    study = Study(space, max_t=2, budget=20, seed=0, model=indifferent, baseline=baseline)
    study.tell(study.ask().trial, 2, 1.0)
    for job in [study.ask() for _ in range(4)]:
        assert max(abs(value - 0.2) for value in job.config.values()) < 0.3


@pytest.mark.parametrize(("others", "leans"), [(0.9, True), (0.1, False)])
def test_the_lean_ends_when_others_do_better(toy, others, leans):
    study = Study(max_t=5, candidates=toy.pool(6), baseline={"x": 2})
    study.tell(study.baseline.trial, 1, 0.5)
    for trial in range(6):
        study.tell(trial, 1, others)
    assert (baseline_trust(study.record) > 0) == leans


def test_off_the_grid_it_keeps_its_derived_keys():
    floor = tune.sample_from(lambda config: config["net"]["lr"] / 10)
    space = {"net": {"lr": tune.choice([0.1, 0.01])}, "floor": floor}
    assert Study(space, max_t=2, baseline={"net": {"lr": 0.004}}).baseline.config["floor"] == 0.0004
