"""Searches that learn from earlier ones. Those under Tune are in tests/schedulers."""

import json
import math

import numpy as np
import optuna
import pytest
from ray import tune

from dabo import DaboError, Study
from dabo._acquisition.earlier_runs import EarlierRuns
from dabo._models.dapfn.network import DAPFN
from dabo._posterior.forecaster import network_at
from dabo._space.encoding import Encoder
from dabo._transfer.digest import EarlierTrial, digest_of
from dabo._transfer.keys import matched_keys
from dabo._transfer.sources import MOST_RUNS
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


def experiment(folder, key="x"):
    for x in range(3):
        (trial := folder / f"trial{x}").mkdir(parents=True)
        (trial / "params.json").write_text(json.dumps({key: x / 3}))
        rows = ({"loss": x + 1 / n, "training_iteration": n} for n in (1, 2))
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
    first, *_ = toy.run(study, loss)
    assert loss(first.config, 8) < 0.17
    assert study.best.step == 8 and study.best.value < 0.14


def test_trust_is_learned_and_reported(toy, tmp_path):
    saved(tmp_path / "alike.json")
    saved(tmp_path / "reversed.json", lambda config, step: 3 - loss(config, 8) + 1 / step)
    study = Study(SPACE, max_t=8, budget=64, seed=0, warm_start=tmp_path)
    toy.run(study, loss)
    assert study.best.value < 0.15
    said = summary.sentences(write_report(study, tmp_path / "page.html"))["Earlier"]
    assert said.startswith("Helped: alike.json. Dropped as unlike this task: reversed.json.")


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
