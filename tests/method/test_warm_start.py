"""Searches that learn from earlier ones. Those under Tune are in tests/schedulers."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ray import tune

from dabo import Study
from dabo._acquisition.earlier_runs import EarlierRuns
from dabo._history.digest import EarlierTrial, digest_of
from dabo._models.dapfn.network import DAPFN
from dabo._posterior.forecaster import network_at
from dabo._space.encoding import Encoder
from dabo._space.space import Space
from dabo.logs import read_runs
from dabo.report import summary, write_report

SPACE = {"x": tune.uniform(0, 1), "y": tune.uniform(0, 1)}


def loss(config, step):
    return (config["x"] - 0.15) ** 2 + (config["y"] - 0.85) ** 2 + 0.1 + math.exp(-step / 2)


def saved(path, value=loss, mode="min", steps=8):
    study = Study(SPACE, mode, steps)
    for x, y in np.random.default_rng(0).uniform(size=(30, 2)).tolist():
        trial = study.add({"x": x, "y": y})
        for step in range(1, steps + 1):
            study.tell(trial, step, value({"x": x, "y": y}, step))
    study.save(path)
    return path


@pytest.mark.parametrize(
    "earlier",
    [
        {},
        {"value": lambda config, step: 0.01 * loss(config, step)},
        {
            "value": lambda config, step: 90 - 20 * loss(config, step / 5),
            "mode": "max",
            "steps": 40,
        },
    ],
    ids=["the same task", "an easier one", "another metric and length"],
)
def test_a_related_run_points_the_way_and_is_not_the_one_to_beat(toy, tmp_path, earlier):
    source = saved(tmp_path / "earlier.json", **earlier)
    study = Study(SPACE, max_t=8, budget=32, seed=0, warm_start=source)
    assert study.best is None and not study.trials
    source.unlink()
    study.save(tmp_path / "study.json")
    study = Study.load(tmp_path / "study.json")
    _, second, *_ = toy.run(study, loss)
    assert loss(second.config, 8) < 0.17
    assert study.best.step == 8 and study.best.value < 0.14


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("pool", [False, True])
def test_a_misleading_run_does_not_choose_the_first_trial(tmp_path, seed, pool):
    saved(tmp_path / "reversed.json", lambda config, step: 3 - loss(config, 8) + 1 / step)
    space, rng = Space(SPACE), np.random.default_rng(seed)
    given = {"candidates": [space.sample(rng) for _ in range(64)]} if pool else {"space": SPACE}
    first = Study(**given, max_t=8, seed=seed, warm_start=tmp_path).ask().config
    assert math.dist((first["x"], first["y"]), (0.5, 0.5)) < 0.25


def test_forecasts_rest_on_an_earlier_run_only_once_a_trial_has_finished(tmp_path):
    saved(tmp_path / "earlier.json")
    pool = [{"x": x, "y": 1 - x} for x in (0.15, 0.5, 0.7, 0.9)]
    cold, warm = (Study(candidates=pool, max_t=8, warm_start=s) for s in (None, tmp_path))

    def forecasts_after(trial, steps):
        for study in (cold, warm):
            for step in range(1, steps + 1):
                study.tell(trial, step, loss(pool[trial], step))
        return [study.forecast(0, 8).quantile(0.5) for study in (cold, warm)]

    without, with_it = forecasts_after(1, 7)
    assert with_it == without
    without, with_it = forecasts_after(2, 8)
    assert abs(with_it - loss(pool[0], 8)) < abs(without - loss(pool[0], 8))


@pytest.mark.parametrize("score", ["best", "last"])
def test_a_run_loses_its_say_while_its_favourites_are_behind_a_finished_trial(tmp_path, score):
    saved(tmp_path / "earlier.json")
    pool = [{"x": x, "y": 1 - x} for x in (0.5, 0.25, 0.15, 0.8, 0.9)]
    study = Study(candidates=pool, max_t=8, score=score, warm_start=tmp_path)

    def likeness_after(trial, level):
        for step in range(1, 9):
            study.tell(trial, step, level + 1 / step)
        return write_report(study, tmp_path / "page.html")["earlier_runs"][0]["likeness"]

    assert likeness_after(0, 0.5) > 0
    assert likeness_after(1, 0.7) == 0
    assert likeness_after(2, 0.1) > 0


def test_a_refuted_run_gives_no_candidates_and_reads_as_one_that_has_moved(tmp_path):
    saved(tmp_path / "alike.json")
    saved(tmp_path / "reversed.json", lambda config, step: 3 - loss(config, 8) + 1 / step)
    runs = Study(SPACE, max_t=8, warm_start=tmp_path).record.earlier_runs
    alike, other = sorted(runs, key=lambda run: run.name)
    encoder = Encoder(configs := [{"x": x, "y": 1 - x} for x in (0.15, 0.5, 0.9)])
    rows = encoder.encode(configs)
    judged = EarlierRuns([alike, other], encoder, network_at(None)).judged(rows)
    moved = EarlierRuns([alike, replace(other, moved=True)], encoder, network_at(None))
    for name, part in vars(moved.memory(rows)).items():
        assert np.allclose(getattr(judged.memory(rows), name), part, atol=1e-5)
    [winner] = judged.winners(np.random.default_rng(0))
    assert loss(winner, 8) < 0.17


def test_trust_is_learned_and_reported(toy, tmp_path):
    saved(tmp_path / "alike.json")
    saved(tmp_path / "reversed.json", lambda config, step: 3 - loss(config, 8) + 1 / step)
    study = Study(SPACE, max_t=8, budget=64, seed=0, warm_start=tmp_path)
    toy.run(study, loss)
    assert study.best.value < 0.15
    said = summary.sentences(write_report(study, tmp_path / "page.html"))["Earlier"]
    assert "Helped" not in said and "reversed.json was" not in said


@pytest.mark.parametrize("finished", [3, 8])
def test_a_run_agreed_only_on_the_evidence_of_finished_trials(tmp_path, finished):
    saved(tmp_path / "alike.json")
    saved(tmp_path / "reversed.json", lambda config, step: 1 / step - loss(config, 8))
    space, rng = Space(SPACE), np.random.default_rng(5)
    study = Study(candidates=[space.sample(rng) for _ in range(20)], max_t=8, warm_start=tmp_path)
    for index, trial in enumerate(study.trials):
        for step in range(1, 9 if index < finished else 7):
            study.tell(index, step, loss(trial.config, step))
    figures = write_report(study, tmp_path / "page.html")
    verdicts = {Path(run["name"]).stem: run["agreed"] for run in figures["earlier_runs"]}
    said = summary.sentences(figures)["Earlier"]
    if finished == 3:
        assert set(verdicts.values()) == {None} and said.startswith("No verdict")
    else:
        assert verdicts == {"alike": True, "reversed": False}
        assert said.startswith("Agreed with the finished trials: alike.json. Disagreed")
        assert "The best value of alike.json was 0.1" in said


@pytest.mark.parametrize("seed", range(3))
def test_an_earlier_run_does_not_rule_out_a_category_untested(toy, tmp_path, seed):
    space = SPACE | {"optimiser": tune.choice(["adam", "sgd", "lion"])}

    def favouring(optimiser):
        return lambda config, step: loss(config, step) + 2 * (config["optimiser"] != optimiser)

    earlier = Study(space, max_t=8, budget=120, seed=seed)
    toy.run(earlier, favouring("adam"))
    earlier.save(tmp_path / "earlier.json")
    study = Study(space, max_t=8, budget=64, seed=seed, warm_start=tmp_path)
    toy.run(study, favouring("sgd"))
    assert len({trial.config["optimiser"] for trial in study.trials[:10]}) > 1
    assert study.best.config["optimiser"] == "sgd"


def test_a_search_does_not_follow_a_run_of_another_model_size(tmp_path):
    earlier = Study(SPACE | {"width": 16}, max_t=8)
    for x, y in np.random.default_rng(0).uniform(size=(30, 2)).tolist():
        trial = earlier.add(config := {"x": x, "y": y, "width": 16})
        earlier.tell(trial, 8, loss(config, 8))
    earlier.save(tmp_path / "earlier.json")
    studies = [Study(SPACE | {"width": w}, max_t=8, seed=0, warm_start=tmp_path) for w in (16, 256)]
    (_, same), (_, wider) = ((study.ask().config, study.ask().config) for study in studies)
    assert loss(same, 8) < 0.17 < loss(wider, 8)
    [run] = Study(SPACE | {"width": 256}, max_t=8, warm_start=tmp_path).record.earlier_runs
    encoder = Encoder(configs := [{"x": x, "y": 1 - x} for x in (0.1, 0.5, 0.9)])
    runs = EarlierRuns([run], encoder, network_at(None))
    assert not runs.memory(encoder.encode(configs)).hints.any()
    assert not len(runs.hints(encoder.encode(configs)))
    assert not runs.winners(np.random.default_rng(0))


def hints_of(curve, length):
    """Along x, from a run in which the trial at x had `length(x)` of 16 steps."""
    xs, trials = np.random.default_rng(0).uniform(size=60).tolist(), []
    for x in xs:
        steps = np.arange(1.0, length(x) + 1)
        trials.append(EarlierTrial({"x": x}, steps, curve(x, steps), len(steps) == 16))
    encoder = Encoder([{"x": x} for x in xs])
    runs = EarlierRuns([digest_of("run", "loss", "min", trials)], encoder, network_at(None))
    return runs.hints(encoder.encode([{"x": x} for x in np.linspace(0, 1, 11).tolist()]))[0]


def test_stopped_trials_count_for_where_they_were_heading():
    def curve(x, steps):  # a high x starts fast and ends high
        return 0.1 + x / 2 + 2 * np.exp(-steps * (0.15 + x))

    hints = hints_of(curve, lambda x: 16 if x > 0.6 else 5)
    assert curve(np.linspace(0, 1, 11), 5).argmin() == 5
    assert hints.argmin() < 5


def test_a_run_whose_configurations_explain_nothing_gives_faint_hints():
    rng = np.random.default_rng(1)
    clear = hints_of(lambda x, steps: x + 1 / steps, lambda x: 16)
    faint = hints_of(lambda x, steps: rng.uniform() + 1 / steps, lambda x: 16)
    assert faint.std() < clear.std() / 2


def test_a_network_that_fails_on_an_earlier_run_does_not_end_the_search(toy, tmp_path, monkeypatch):
    study = Study(SPACE, max_t=8, budget=32, seed=0, warm_start=saved(tmp_path / "earlier.json"))
    monkeypatch.setattr(DAPFN, "forward", lambda *_: 1 / 0)
    with pytest.warns(RuntimeWarning, match="forecaster failed") as caught:
        toy.run(study, loss)
    assert len(caught) == 1 and study.best.step == 8


def test_a_saved_study_is_a_log_like_any_other(tmp_path):
    runs = read_runs(saved(tmp_path / "study.json", mode="max"))
    assert (runs.metric, runs.mode, len(runs.runs), runs.runs[0].planned) == ("value", "max", 30, 8)
    assert runs.runs[0].values[-1] == loss(runs.runs[0].config, 8)
