"""Searches that learn from earlier ones. Those under Tune are in tests/schedulers."""

import json
import math
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import optuna
import pytest
from ray import tune

from dabo import DaboError, Study
from dabo._acquisition.earlier_runs import EarlierRuns
from dabo._history.digest import EarlierTrial, digest_of
from dabo._history.settings import SearchSettings
from dabo._models.dapfn.network import DAPFN
from dabo._posterior.forecaster import network_at
from dabo._space.encoding import Encoder
from dabo._space.space import Space
from dabo._transfer.keys import matched_keys
from dabo._transfer.sources import MOST_RUNS, checked_sources, read_sources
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


def experiment(folder, key="x", settings=lambda x: {}, metrics=lambda x, loss: {"loss": loss}):
    for x in range(3):
        (trial := folder / f"trial{x}").mkdir(parents=True)
        (trial / "params.json").write_text(json.dumps({key: x / 3} | settings(x)))
        rows = (metrics(x, x + 1 / n) | {"training_iteration": n} for n in (1, 2))
        (trial / "result.json").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder


def table(path, metric="loss"):
    rows = [
        f"{run},{run / 3},{epoch},{run + 1 / (epoch + 1)}" for run in (1, 2) for epoch in (0, 1)
    ]
    path.write_text("\n".join([f"run,Model.X,epoch,{metric}", *rows]) + "\n")
    return path


def names(**options):
    return [run.name for run in Study(SPACE, **options).record.earlier_runs]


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


def test_sources_of_every_kind(tmp_path):
    database = f"sqlite:///{tmp_path}/optuna.db"
    for name in "ab":
        study = optuna.create_study(storage=database, study_name=name)
        for _ in range(2):
            trial = study.ask({"x": optuna.distributions.FloatDistribution(0, 1)})
            trial.report(trial.params["x"], 0)
    odd = read_runs(table(tmp_path / "b.csv", "odd"), metric="odd", mode="max")
    csv = table(tmp_path / "a.csv", "accuracy")
    assert len(names(warm_start=[csv, database, experiment(tmp_path / "tune"), odd, str(csv)])) == 5


def test_a_folder_with_a_file_for_each_trial_is_one_run(tmp_path):
    for x in range(3):
        (tmp_path / f"{x}.csv").write_text(f"x,epoch,loss\n{x},1,{x + 1}\n{x},2,{x}\n")
    assert names(warm_start=tmp_path) == [str(tmp_path)]


def test_a_folder_passes_over_what_cannot_be_used(tmp_path):
    for number in range(MOST_RUNS + 2):
        experiment(tmp_path / "project" / f"related{number}")
    experiment(tmp_path / "unrelated", "depth")
    (tmp_path / "empty").mkdir()
    with pytest.warns(UserWarning, match=f"uses {MOST_RUNS} earlier runs") as caught:
        assert all("related" in name for name in names(warm_start=tmp_path))
    assert len(caught) == 1


def test_a_source_named_by_itself_must_be_usable(tmp_path):
    with pytest.raises(DaboError, match=r"unrelated'.*varies depth, and none of .* x, y"):
        names(warm_start=[table(tmp_path / "a.csv"), experiment(tmp_path / "unrelated", "depth")])
    with pytest.raises(DaboError, match="no file or folder"):
        names(warm_start=tmp_path / "missing")
    with pytest.raises(DaboError, match="warm_start must be"):
        names(warm_start=[3])


def test_keys_match_by_their_words():
    ours = ["opt/lr", "a/width", "b/width", "batch_size"]
    theirs = ["Learning-Rate", "A.width", "width", "batchSize", "depth"]
    assert matched_keys(ours, theirs) == {
        "Learning-Rate": "opt/lr",
        "A.width": "a/width",
        "batchSize": "batch_size",
    }


def test_a_saved_study_is_a_log_like_any_other(tmp_path):
    runs = read_runs(saved(tmp_path / "study.json", mode="max"))
    assert (runs.metric, runs.mode, len(runs.runs), runs.runs[0].planned) == ("value", "max", 30, 8)
    assert runs.runs[0].values[-1] == loss(runs.runs[0].config, 8)


def secrets(x):
    return {"Act": ["relu", "gelu", "hunter2"][x], "db": f"hunter2-{x}", "hunter2_pin": x}


@pytest.mark.parametrize(
    ("given", "acts"),
    [
        ({"space": SPACE | {"db": "mine", "act": tune.choice(["relu", "gelu"])}}, {"relu", "gelu"}),
    ],
)
def test_only_this_searchs_keys_and_choices_are_stored(tmp_path, given, acts):
    study = Study(**given, warm_start=experiment(tmp_path / "theirs", settings=secrets))
    (run,) = study.record.earlier_runs
    assert set(run.configs) == {"x", "act"} and set(run.configs["act"]) == {*acts, None}
    study.save(tmp_path / "mine.json")
    assert "hunter2" not in (tmp_path / "mine.json").read_text()


def test_a_search_with_no_keys_yet_stores_no_text(tmp_path):
    source = experiment(tmp_path, settings=lambda x: {"db": f"hunter{x}"})
    assert list(Study(candidates=[], warm_start=source).record.earlier_runs[0].configs) == ["x"]


def test_a_source_pickles_as_where_it_lies(tmp_path):
    runs = read_runs(experiment(tmp_path, settings=secrets), mode="max")
    stored = pickle.dumps(checked_sources([runs, "s3://me:hunter2@bucket/run"]))
    assert b"hunter2" not in stored
    (run,), _ = read_sources(pickle.loads(stored)[:1], SearchSettings(), [{"x": 0}, {"x": 1}])
    assert (run.mode, run.best) == ("max", 3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("place", ["latest", "team/latest", "team/run/latest"])
@pytest.mark.parametrize("target", ["gone", "latest", ".", "team", "team/run", "team/run/trial1"])
def test_a_link_changes_nothing(tmp_path, place, target):
    experiment(tmp_path / "team/run")
    (tmp_path / place).symlink_to(tmp_path / target)
    (run,) = Study(SPACE, warm_start=tmp_path).record.earlier_runs
    assert (run.name, len(run.curves)) == (str(tmp_path / "team/run"), 3)


def test_links_to_what_lies_elsewhere_are_followed(tmp_path):
    run, (linked, gathered) = experiment(tmp_path / "run"), (tmp_path / "a", tmp_path / "b")
    for folder, targets in {linked: [run, run], gathered: [*run.iterdir()] * 2}.items():
        folder.mkdir()
        for number, target in enumerate(targets):
            (folder / str(number)).symlink_to(target)
        assert [len(r.curves) for r in Study(SPACE, warm_start=folder).record.earlier_runs] == [3]


def test_a_run_under_several_names_counts_once(tmp_path):
    run = experiment(tmp_path / "run")
    (tmp_path / "link").symlink_to(run)
    sources = [tmp_path, f"{run}/", tmp_path / "link", read_runs(run, mode="max"), read_runs(run)]
    assert [each.mode for each in Study(SPACE, warm_start=sources).record.earlier_runs] == ["max"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("named", ["", "weekly"])
def test_the_last_run_of_the_same_name_is_an_earlier_one(tmp_path, named):
    def count(restored):
        arguments = [tmp_path / named], SearchSettings(), [{"x": 0}, {"x": 1}]
        return len(read_sources(*arguments, str(tmp_path / "weekly"), restored).runs)

    (tmp_path / "weekly/dabo").mkdir(parents=True)
    assert count(restored=False) == 0
    experiment(tmp_path / "weekly")
    assert (count(restored=False), count(restored=True)) == (1, 0)


def test_several_metrics_serve_if_they_rank_alike(tmp_path):
    def metrics(sign):
        return lambda x, loss: {"f1": 0.5 - sign * loss / 9, "val_mae": loss, "grad_norm": -loss}

    experiment(tmp_path / "alike", metrics=metrics(1))
    experiment(tmp_path / "at odds", metrics=metrics(-1))
    with pytest.warns(UserWarning, match="uses 1 earlier"):
        (run,) = Study(SPACE, warm_start=tmp_path).record.earlier_runs
    assert (run.metric, run.mode, run.configs["x"][0]) == ("val_mae", "min", 0)


@pytest.mark.parametrize(
    ("theirs", "ours", "moved"),
    [
        ({"width": 64}, {"model": {"Width": 512}}, True),
        ({"width": 64}, {"width": 64.0}, False),
        ({"width": 64}, {"width": tune.choice([128, 256])}, True),
        ({"lr": 1e-5}, {"lr": tune.loguniform(1e-5, 1)}, False),
        ({"lr": 9e-6}, {"lr": tune.loguniform(1e-5, 1)}, True),
        ({"width": 64}, {"depth": 2}, False),
        ({"data_seed": 1, "fold": 0, "data": "a"}, {"data_seed": 2, "fold": 3, "data": "b"}, False),
    ],
)
def test_a_fixed_number_that_differs_is_noted(tmp_path, theirs, ours, moved):
    study = Study(SPACE | ours, warm_start=experiment(tmp_path, settings=lambda x: theirs))
    assert study.record.earlier_runs[0].moved == moved


@pytest.mark.parametrize("width", [64, 512])
def test_a_number_that_every_candidate_shares_is_a_setting_too(tmp_path, width):
    run = experiment(tmp_path, settings=lambda x: {"width": 64})
    study = Study(candidates=[{"x": x, "width": width} for x in (0.1, 0.9)], warm_start=run)
    assert study.record.earlier_runs[0].moved == (width != 64)
