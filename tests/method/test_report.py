"""The parts of the report that need a study and its forecaster. The rest are in tests/report."""

import math

import pytest
from ray import tune

from dabo import Study
from dabo._history.events import Configured
from dabo.errors import DaboError
from dabo.report import decision_table, forecast_gain, plot, write_report


def study_of(floors, trained, mode="min"):
    """Flat curves of five steps, of which the first `trained` are told."""
    pool = [{"floor": floor} for floor in floors]
    study = Study(candidates=pool, mode=mode, max_t=5, seed=0, log_scale=False)
    for trial in range(trained):
        for step in range(1, 6):
            study.tell(trial, step, floors[trial] * (1 if mode == "min" else -1), charge=True)
    return study


@pytest.fixture
def flat(scripted):
    return scripted(lambda config, share: config["floor"])


@pytest.mark.parametrize("mode", ["min", "max"])
def test_a_better_sample_that_waits_is_foreseen_with_its_gain(flat, mode):
    study = study_of([1.0, 2.0, 3.0, 0.6], 2, mode)
    events = len(study.record.events)
    found = forecast_gain(study, model=flat)
    assert (found.budget, found.chance) == (10, pytest.approx(1, abs=0.001))
    assert found.gain == pytest.approx(0.37, abs=0.01)  # 0.4, tempered within its doubt of 0.05
    assert not found.done and len(study.record.events) == events


def test_there_is_no_chance_where_only_worse_or_nothing_is_left(flat):
    assert forecast_gain(study_of([1.0, 2.0, 3.0], 2), model=flat).chance < 1e-6
    assert forecast_gain(study_of([1.0, 2.0], 2), model=flat).chance == 0
    assert forecast_gain(study_of([1.0, 2.0, 3.0], 2), model=flat).done


def test_each_trial_that_the_budget_affords_adds_its_chance(flat):
    study = study_of([1.0] + [0.996] * 3, 1)
    chances = [forecast_gain(study, budget, model=flat).chance for budget in (5, 10, 15, 500)]
    # Each has an even chance, and together they count for less than independent ones would.
    assert chances[0] < chances[1] < chances[2] == chances[3] < 7 / 8
    assert chances[3] == pytest.approx(1 - math.exp(-0.56 * (3 * math.log(2)) ** 0.79))
    study.record.apply(Configured({"unit": 100}))
    assert forecast_gain(study, 1000, model=flat).chance == pytest.approx(chances[1])
    with pytest.raises(DaboError, match="above 0"):
        forecast_gain(study, 0)


def test_with_no_sample_left_new_combinations_stand_in(scripted):
    study = Study(candidates=[{"net": {"a": 0, "b": 1}}, {"net": {"a": 1, "b": 0}}], max_t=1)
    study.tell(0, 1, 1.0)
    study.tell(1, 1, 1.0)
    adds = scripted(lambda config, share: sum(config["net"].values()))
    assert forecast_gain(study, model=adds).gain == pytest.approx(1, abs=0.1)

    unfinished = Study(candidates=[trial.config for trial in study.trials], max_t=2)
    unfinished.tell(0, 1, 1.0)
    unfinished.tell(1, 1, 1.0)
    assert forecast_gain(unfinished, model=adds).gain < 0.1  # its budget would go to these two


def test_the_network_answers_once_there_is_a_finite_value(toy):
    study = Study(candidates=toy.pool(30), max_t=8, budget=30, seed=0)
    study.tell(0, 1, math.nan)
    assert forecast_gain(study) is None
    toy.run(study)
    found = forecast_gain(study)
    assert 0 < found.chance < forecast_gain(study, 300).chance <= 1
    assert found.gain > 0


def test_a_reason_is_written_in_the_runs_own_units(toy, knows):
    study = Study(candidates=toy.pool(4), max_t=4, budget=8, seed=0, model=knows)
    study.record.apply(Configured({"time_attr": "tokens", "unit": 500}))
    toy.run(study)
    last = [past for past in study.decisions if past.horizon][-1]
    assert f"tokens {500 * last.horizon:,}" in last.reason


def test_a_saved_study_is_reported_without_its_space(tmp_path, toy):
    space = {"x": tune.uniform(0, 1), "rate": tune.sample_from(lambda config: config["x"])}
    study = Study(space, mode="min", max_t=8, budget=30, seed=0)
    toy.run(study)
    study.save(tmp_path / "study.json")
    figures = write_report(tmp_path / "study.json", tmp_path / "page.html")
    assert (figures["winner"]["value"], figures["spent"]) == (study.best.value, 30)
    assert decision_table(study).reason.tolist() == [past.reason for past in study.decisions]
    assert plot(study).axes[1].lines[0].get_xydata()[-1].tolist() == [30, study.best.value]


def test_a_study_is_told_how_to_go_on_and_keeps_its_declared_ranges(toy, tmp_path):
    space = {"x": tune.uniform(0.01, 0.43), "rate": tune.loguniform(0.37, 0.99)}
    study = Study(space, max_t=1, budget=30, seed=0)
    toy.run(study, lambda config, step: -config["x"])
    figures = write_report(study, tmp_path / "page.html")
    assert figures["space"]["edges"] == {"x": "high"}
    assert "'x': tune.uniform(0.01, 0.6)" in figures["space"]["next_space"]
    exec(figures["more_budget"]["command"], {"study": study})
    toy.run(study)
    assert study.spent == 60
