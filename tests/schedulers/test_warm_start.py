"""Warm starts from logs of any kind. Those from a Tune experiment are in test_integrations."""

import json
from types import SimpleNamespace

import numpy as np
import optuna
import pytest
from dabo.schedulers.tune._run.warm_start import warm_start
from ray import tune

from dabo import DaboError, DABOScheduler, Study
from dabo._history.state import State
from dabo._scheduling.search import Search
from dabo.logs import read_runs
from dabo.schedulers.tune._run import reports
from dabo.schedulers.tune.settings import Settings


def warmed(sources, sample=None, **arguments):
    settings = Settings(**{"metric": "loss", "mode": "min", "max_t": 4} | arguments)
    settings = Settings(**vars(settings) | {"warm_start": sources})
    named = {key: getattr(settings, key) for key in ("mode", "time_attr", "constraints")}
    search = Search(State(), seed=0, budget_amount=None, **named)
    reports.set_lengths(search, settings)
    warm_start(search, settings, None, SimpleNamespace(config=sample or {"x": 0}))
    return search, settings


def curves(search):
    state = search.state
    assert state.spent == 0 and all(trial.earlier for trial in state.trials)
    return [(t.config, {state.progress(r.step): r.value for r in t.reports}) for t in state.trials]


def table(path, steps, step="epoch", x="x", metric="loss"):
    rows = [
        f"{run},{run},{at},{run + 1 / n},{10 * run}"
        for run in (1, 2)
        for n, at in enumerate(steps, 1)
    ]
    path.write_text("\n".join([f"run,{x},{step},{metric},ms", *rows]) + "\n")
    return path


def test_several_sources_of_several_kinds(tmp_path):
    database = f"sqlite:///{tmp_path}/optuna.db"
    study = optuna.create_study(storage=database)
    study.enqueue_trial({"x": 3})
    trial = study.ask({"x": optuna.distributions.IntDistribution(0, 9)})
    trial.report(0.5, 0), trial.report(0.25, 1)
    saved = Study(candidates=[{"x": 4}])
    saved.tell(0, 1, 0.75)
    saved.save(tmp_path / "study.json")
    renamed = read_runs(table(tmp_path / "b.csv", [1], metric="val_loss"), metric="val_loss")
    csv = table(tmp_path / "a.csv", [0, 1])

    search, _ = warmed([csv, database, tmp_path / "study.json", renamed, str(csv)])

    assert curves(search) == [
        ({"x": 1}, {1: 2, 2: 1.5}),
        ({"x": 2}, {1: 3, 2: 2.5}),
        ({"x": 3}, {1: 0.5, 2: 0.25}),
        ({"x": 4}, {1: 0.75}),
        ({"x": 1}, {1: 2}),
        ({"x": 2}, {1: 3}),
    ]


def test_other_units_are_laid_over_a_full_trial(tmp_path):
    log = table(tmp_path / "a.csv", range(100, 900, 100), step="step")
    with pytest.warns(UserWarning, match=r"its last \(800\) is taken for the end"):
        search, _ = warmed(log, time_attr="epoch")
    assert curves(search)[0][1] == {epoch: 1 + 1 / (2 * epoch) for epoch in (1, 2, 3, 4)}
    with pytest.raises(DaboError, match="set max_t"):
        warmed(log, time_attr="epoch", max_t=None)
    assert list(curves(warmed(log, time_attr="step", max_t=300)[0])[0][1]) == [100, 200, 300]


@pytest.mark.parametrize(("theirs", "ours"), [(0, 1), (1, 0)])
def test_this_runs_first_report_costs_one_step_wherever_the_logs_began(tmp_path, theirs, ours):
    search, settings = warmed(table(tmp_path / "a.csv", range(theirs, 4)), time_attr="epoch")
    assert reports.step_at(ours, search, settings) == 1
    assert search.state.progress(search.state.settings.max_t) == 4
    assert list(curves(search)[0][1])[-3:] == [1, 2, 3]


def test_keys_are_matched_with_the_spaces(tmp_path):
    with pytest.warns(UserWarning, match="has no width, so"):
        search, _ = warmed(
            table(tmp_path / "a.csv", [1, 2], x="LR"), {"opt": {"lr": 0}, "width": 8}
        )
    assert curves(search)[0][0] == {"opt": {"lr": 1}}


def test_the_value_to_beat_is_a_feasible_one(tmp_path):
    search, _ = warmed(table(tmp_path / "a.csv", [1, 2]), constraints=("ms >= 15",))
    assert (search.state.incumbent.config, search.state.incumbent.value) == ({"x": 2}, 2.5)


def test_tunes_logs_without_this_runs_time_attr(tmp_path):
    (tmp_path / "trial").mkdir()
    rows = ({"loss": 1 / n, "training_iteration": n, "config": {"x": 1}} for n in (1, 2))
    (tmp_path / "trial/result.json").write_text("".join(json.dumps(row) + "\n" for row in rows))
    search, _ = warmed(tmp_path, time_attr="epoch", max_t=2)
    assert curves(search) == [({"x": 1}, {1: 1, 2: 0.5})]


def test_the_source_at_fault_is_named(tmp_path):
    good, bad = table(tmp_path / "a.csv", [1]), table(tmp_path / "b.csv", [1], metric="accuracy")
    with pytest.raises(DaboError, match=r"warm_start='\S*b\.csv'.*accuracy"):
        warmed([good, bad])
    with pytest.raises(DaboError, match="mode='max'"):
        warmed(read_runs(bad, metric="accuracy"))
    with pytest.raises(DaboError, match="warm_start must be"):
        DABOScheduler(warm_start=[good, 3])


@pytest.mark.slow
def test_a_table_steers_the_first_proposal(lab, foresight):
    rows = (
        f"{run},{x},{epoch},{lab.loss_at(x, epoch + 1)}\n"
        for run, x in enumerate(np.linspace(0, 1, 5))
        for epoch in range(12)
    )
    (log := lab.folder / "log.csv").write_text("run,x,epoch,loss\n" + "".join(rows))
    space = {"x": tune.uniform(0, 1), "kind": int, "epochs": 12}
    scheduler = DABOScheduler(max_t="epochs", budget=12, seed=0, warm_start=[log])
    run = lab.run(lab.function(), scheduler, config=space)
    run.assert_nothing_wasted_or_lost()
    assert not run.warnings and run.record.spent == 12
    assert next(past for past in run.record.decisions if past.action == "start").forecast
