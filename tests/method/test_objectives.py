import math

import pytest
from ray import tune

from dabo import DaboError, Study

SPACE = {"size": tune.loguniform(1, 100), "x": tune.uniform(0, 1)}


def loss(config, step):
    return config["size"] ** -0.5 + (config["x"] - 0.3) ** 2 + math.exp(-step / 2)


def play(study, others, value=loss):
    while job := study.ask():
        for step in range(job.start + 1, job.stop + 1):
            study.tell(job.trial, step, value(job.config, step), metrics=others(job.config, step))
    return study


def sized(config, step):
    return {"size": config["size"]}


def search(**options):
    return Study(SPACE, **{"max_t": 8, "seed": 0, "objectives": {"size": "min"}} | options)


@pytest.mark.parametrize("budget", [120, None])
def test_the_front_is_every_unbeaten_report_and_spans_the_sizes(budget, tmp_path):
    study = play(search(budget=budget), sized)
    reports = {(r.value, trial.config["size"]) for trial in study.trials for r in trial.reports}
    unbeaten = [
        a for a in reports if not any(b != a and b[0] <= a[0] and b[1] <= a[1] for b in reports)
    ]
    assert [(point.value, point.metrics["size"]) for point in study.front] == sorted(unbeaten)
    assert study.best == study.front[0]
    for cap in (4, 15, 100):
        assert min(p.value for p in study.front if p.metrics["size"] <= cap) < cap**-0.5 + 0.25
    assert study.spent < 8 * len(study.trials)
    assert (
        any("with size up to" in past.reason for past in study.decisions if past.action == "kill")
        or budget
    )
    study.save(tmp_path / "study.json")
    assert Study.load(tmp_path / "study.json").front == study.front


def test_four_objectives_of_every_kind_within_a_constraint():
    def others(config, step):
        late = {"size": config["size"]} if step == 8 else {}
        return {"recall": config["x"] * (1 - 1 / step), "x": config["x"]} | late

    objectives = {"size": "min", "recall": "max", "time_total_s": "min"}
    study = play(search(budget=64, objectives=objectives, constraints=["x <= 0.8"]), others)
    assert len(study.front) > 1
    for point in study.front:
        assert point.step == 8 and point.config["x"] <= 0.8 and point.metrics["time_total_s"] > 0


def test_with_repeats_a_point_is_a_whole_mean():
    study = search(budget=160, repeat={"seed": [0, 1]})
    play(study, sized, lambda config, step: loss(config, step) + config["seed"] / 10)
    assert len(study.front) > 1
    for point in study.front:
        assert point.value == pytest.approx(loss(point.config, 8) + 0.05)


def test_an_objective_that_is_never_reported_is_an_error():
    with pytest.raises(DaboError, match="objective 'size': it reported Size"):
        play(search(budget=50), lambda config, step: {"Size": 1})


@pytest.mark.parametrize("objectives", [["a"], {"a": "less"}, dict.fromkeys("abcd", "min")])
def test_bad_objectives_are_refused(objectives):
    with pytest.raises(DaboError, match="objectives"):
        search(objectives=objectives)
