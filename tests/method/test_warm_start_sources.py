"""Finding and reading the runs that `warm_start` names, and what is stored of them."""

import json
import pickle

import optuna
import pytest
from ray import tune

from dabo import DaboError, Study
from dabo._history.settings import SearchSettings
from dabo._transfer.keys import matched_keys
from dabo._transfer.sources import MOST_RUNS, checked_sources, read_sources
from dabo.logs import read_runs

SPACE = {"x": tune.uniform(0, 1), "y": tune.uniform(0, 1)}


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
