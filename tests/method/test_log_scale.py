import math

import pytest

from dabo import Study


def new_study(toy, **options):
    return Study(max_t=10, budget=60, candidates=toy.pool(32), seed=0, **options)


@pytest.mark.parametrize(("mode", "sign"), [("min", 1), ("max", -1)])
def test_it_decides_as_on_logarithms_and_speaks_in_the_metrics_own_unit(toy, mode, sign):
    def value(config, step):
        return toy.loss(config, step / 10) ** sign

    study = new_study(toy, mode=mode, log_scale=True)
    logged = new_study(toy, mode=mode, log_scale=False, bounds=(-math.inf, math.inf))
    jobs = toy.run(study, value)
    assert jobs == toy.run(logged, lambda config, step: math.log(value(config, step)))
    assert jobs != toy.run(new_study(toy, mode=mode, log_scale=False), value)

    assert study.best.value == value(study.best.config, study.best.step)
    for ours, theirs in zip(study.decisions, logged.decisions, strict=True):
        if ours.threshold is not None:
            assert math.log(ours.threshold) == pytest.approx(theirs.threshold, abs=1e-4)
    untried = next(index for index, trial in enumerate(study.trials) if not trial.steps)
    forecast = study.forecast(untried)
    assert math.log(forecast.median) == pytest.approx(logged.forecast(untried).median, abs=0.05)
    assert 0 < forecast.quantile(0) < forecast.quantile(1) < math.inf


@pytest.mark.parametrize(("mode", "sign"), [("min", 1), ("max", -1)])
def test_a_warm_start_counts_as_on_logarithms(toy, mode, sign):
    def jobs(report, **options):
        study = new_study(toy, mode=mode, **options)
        for step in range(1, 11):
            study.tell(0, step, report((0.01 / step) ** sign))
        return toy.run(study, lambda config, step: report(toy.loss(config, step / 10) ** sign))

    assert jobs(float, log_scale=True) == jobs(math.log, log_scale=False)


@pytest.mark.parametrize("lowest", [0.0, -0.1])
def test_a_value_without_a_logarithm_turns_it_off_with_one_warning(toy, lowest):
    study = new_study(toy, log_scale=True)
    with pytest.warns(UserWarning, match="log_scale needs positive values") as caught:
        toy.run(study, lambda config, step: max(toy.loss(config, step / 10) - 0.2, lowest))
    assert len(caught) == 1
    assert (study.spent, study.best.value) == (60, lowest)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_a_diverged_trial_leaves_it_on(toy, value):
    study = new_study(toy, log_scale=True)
    study.tell(0, 1, value)
    toy.run(study)
    assert study.log_scale
    assert study.spent == 60


def test_a_saved_study_goes_on_alike(toy, tmp_path):
    study = new_study(toy, log_scale=True)
    study.report_seconds = 0.5
    toy.run(study, jobs=10)
    study.save(tmp_path / "study.json")
    loaded = Study.load(tmp_path / "study.json")
    assert (loaded.log_scale, loaded.report_seconds) == (True, 0.5)
    assert toy.run(loaded) == toy.run(study)
