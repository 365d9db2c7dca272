import math
import tempfile

import pytest
from ray import tune
from ray.tune.search import BasicVariantGenerator

from dabo import DaboError, DABOScheduler, best_step, read_record, set_budget


def first_started(record):
    return min((trial for trial in record.trials if trial.starts), key=lambda t: t.starts[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"baseline": [0.3]}, "baseline must be a dict"),
        ({"constraints": ["latency < 20"]}, "<= or >="),
        ({"constraints": {"latency": 20}}, "must be a list"),
    ],
)
def test_wrong_arguments_are_refused_by_the_constructor(arguments, message):
    with pytest.raises(DaboError, match=message):
        DABOScheduler(**arguments)


def test_the_baseline_runs_first_and_whole_and_the_best_is_feasible(lab, foresight):
    space = {
        "x": tune.uniform(0, 0.9),
        "net": {"act": tune.choice([math.sin, math.cos]), "width": tune.randint(1, 9)},
        "half": tune.sample_from(lambda config: config["x"] / 2),
        "quarter": tune.sample_from(lambda config: config["half"] / 2),
    }
    loss_at = lab.loss_at

    def report(config, step):
        return {"loss": loss_at(config["x"], step), "cost": {"ms": 100 * (1 - config["x"])}}

    baseline = {"x": 0.95, "net": {"act": math.cos}, "half": 8}
    scheduler = DABOScheduler(
        max_t=12, seed=0, baseline=baseline, constraints=["cost/ms <= 50"], delete_checkpoints=True
    )
    outcome = lab.run(lab.function(report=report), scheduler, config=space, num_samples=6)

    first = first_started(outcome.record)
    assert outcome.record.trials[scheduler.baseline.trial] is first
    assert (first.fate, first.step) == ("finished", 12)
    config = outcome.analysis.trials[0].config
    assert config == scheduler.baseline.config
    assert config == {"x": 0.95, "net": config["net"], "half": 8, "quarter": 4}
    assert config["net"]["act"] is math.cos and 1 <= config["net"]["width"] < 9
    assert scheduler.baseline.value == loss_at(0.95, 12)
    assert len(outcome.analysis.trials) <= 6 and not outcome.warnings
    assert scheduler.best.config["x"] >= 0.5 and scheduler.best.checkpoint
    outcome.assert_nothing_wasted_or_lost()


def searcher():
    from ray.tune.search.optuna import OptunaSearch

    return {"search_alg": OptunaSearch(seed=0), "num_samples": 3}


def points():
    given = [{"x": 0.5}, {"x": 0.875}, {"x": 0.625}]
    return {"search_alg": BasicVariantGenerator(points_to_evaluate=given), "num_samples": 3}


def grid(*cells):
    return lambda: {"config": {"x": tune.grid_search(cells)}, "num_samples": 1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "promised", "most"),
    [
        (lambda: {"num_samples": 3}, set(), 3),
        (lambda: {"num_samples": 1}, set(), 1),
        (searcher, set(), 3),
        (points, {0.5, 0.625}, 3),
        (grid(0.25, 0.875, 0.5), {0.25, 0.5}, 3),
        (grid(0.25, 0.5), {0.25, 0.5}, 3),
    ],
    ids=["samples", "one sample", "searcher", "points", "in a grid", "beside a grid"],
)
def test_the_baseline_is_first_wherever_samples_come_from(lab, foresight, options, promised, most):
    scheduler = DABOScheduler(max_t=3, budget=30, seed=0, propose=False, baseline={"x": 0.875})
    outcome = lab.run(lab.function(3), scheduler, **options())
    first = first_started(outcome.record)
    assert (first.config, first.step) == ({"x": 0.875}, 3)
    started = [trial.config["x"] for trial in outcome.analysis.trials]
    assert started.count(0.875) == 1 and promised <= set(started) and len(started) == most


@pytest.mark.slow
def test_both_survive_a_restore_and_a_late_metric_counts(lab, monkeypatch, capsys):
    monkeypatch.setenv("TUNE_DISABLE_STRICT_METRIC_CHECKING", "1")

    def train(config):
        assert config["kind"] is not bool or config["drawn"] == 7
        checkpoint = tune.get_checkpoint()
        for epoch in range(checkpoint.get_metadata()["epoch"] + 1 if checkpoint else 1, 5):
            with tempfile.TemporaryDirectory() as folder:
                saved = tune.Checkpoint.from_directory(folder)
                saved.set_metadata({"epoch": epoch})
                tune.report({"loss": config["x"] + 1 / epoch, "epoch": epoch}, checkpoint=saved)
        tune.report({"ms": 12})

    def run(**changes):
        arguments = {"baseline": {"kind": bool, "drawn": 7}, "constraints": ["ms <= 20"]} | changes
        scheduler = DABOScheduler(max_t=4, time_attr="epoch", budget=2, seed=0, **arguments)
        space = {
            "x": tune.uniform(0, 1),
            "kind": tune.choice([int, float]),
            "drawn": tune.sample_from(lambda config: 2 * config["x"]),
        }
        return lab.run(train, scheduler, config=space, resume="AUTO")

    assert run().record.baseline.value and best_step(lab.experiment) is None
    assert "none: no trial met the constraints" in capsys.readouterr().out
    before = read_record(lab.experiment).baseline
    set_budget(lab.experiment, 4)

    outcome = run()

    assert not outcome.warnings
    assert outcome.record.baseline.trial == before.trial
    assert outcome.analysis.trials[0].config == before.config
    best = best_step(lab.experiment)
    assert (best.step, best.checkpoint.get_metadata()) == (4, {"epoch": 4})
    summary = capsys.readouterr().out
    assert "The baseline is the winner" in summary
    assert outcome.analysis.best_trial.trial_id == best.trial_id
    with pytest.raises(DaboError, match="ran with constraints"):
        run(constraints=["ms <= 5"])
