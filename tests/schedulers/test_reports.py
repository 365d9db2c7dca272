"""Reports as trainables really make them. Numbers are ray-project/ray issues unless named."""

import math
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from ray import tune

from dabo import DaboError, DABOScheduler, read_record
from dabo._history.state import State
from dabo._scheduling.search import Search
from dabo.schedulers.tune._run import reports, watchdog
from dabo.schedulers.tune.settings import Settings


@pytest.mark.parametrize(
    "progress",
    [
        pytest.param([0, 1, 2, 3], id="neps 123: from zero"),
        pytest.param([1.0, 2.0, 3.0], id="whole floats"),
        pytest.param([0.25, 0.5, 2.75, 3], id="fractions"),
        pytest.param([1, 1.25, 1.5, 3], id="whole, then fractions"),
        pytest.param([0, 1, 2, 2.5, 3], id="from zero, then fractions"),
    ],
)
def test_every_kind_of_progress_keeps_its_reports_and_ends_at_max_t(progress):
    search, settings = Search(State(), mode="min", budget_amount=10), Settings(max_t=3)
    state, index = search.state, search.add({})
    for amount in progress:
        assert state.trials[index].fate is None
        search.tell(index, reports.step_at(amount, search, settings), 1.0, None)
    assert state.trials[index].fate == "finished"
    assert [state.progress(step) for step in state.trials[index].steps] == pytest.approx(progress)
    assert state.settings.budget * state.settings.unit == 10
    assert State.from_events(state.events) == state


def test_5501_6659_15876_odd_reports_cost_only_their_own_trial(lab, monkeypatch):
    monkeypatch.setenv("TUNE_DISABLE_STRICT_METRIC_CHECKING", "1")
    epochs = {"back": [1, 2, 2, 1, 3, 4, 4, 5], "halves": [1, 2, 2.5, 3, 3.5, 4, 4.5, 5]}
    losses = {
        "gaps": [1, None, 0.8, None, 0.6],
        "late": [math.inf, math.nan, 0.7, 0.6, 0.5],
        "diverges": [1, -math.inf],
    }

    def report(config, step):
        kind = config["kind"]
        loss = losses[kind][step - 1] if kind in losses else 1 / step
        epoch = epochs[kind][step - 1] if kind in epochs else step
        return {"epoch": epoch} | ({} if (kind, step) == ("gaps", 2) else {"loss": loss})

    scheduler = DABOScheduler(time_attr="epoch", max_t=5, grace_period=5, seed=0)
    grid = {"kind": tune.grid_search(["back", *losses, "halves"])}
    run = lab.run(lab.function(8, report=report), scheduler, config=grid, num_samples=1)

    record = read_record(lab.experiment)
    seen = {t.config["kind"]: (t.fate, list(map(record.progress, t.steps))) for t in record.trials}
    assert seen == {
        "back": ("finished", [1, 2, 3, 4, 5]),
        "gaps": ("finished", [1, 3, 5]),
        "late": ("finished", [1, 2, 3, 4, 5]),
        "diverges": ("diverged", [1, 2]),
        "halves": ("finished", epochs["halves"]),
    }
    assert record.spent == run.record.spent == 22_000
    assert np.isfinite([d.forecast for d in record.decisions if d.forecast]).all()
    assert run.warnings == []


@pytest.mark.parametrize("first", ["value", pytest.param("checkpoint", marks=pytest.mark.slow)])
def test_a_checkpoint_in_a_report_of_its_own_is_paused_at(lab, foresight, monkeypatch, first):
    monkeypatch.setenv("TUNE_DISABLE_STRICT_METRIC_CHECKING", "1")
    loss_at = lab.loss_at

    def train(config):
        saved = tune.get_checkpoint()
        for epoch in range(int(Path(saved.path, "epoch").read_text()) + 1 if saved else 1, 13):
            if first == "value":
                tune.report({"loss": loss_at(config["x"], epoch), "epoch": epoch})
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "epoch").write_text(str(epoch))
                tune.report({}, checkpoint=tune.Checkpoint.from_directory(folder))
            if first != "value":
                tune.report({"loss": loss_at(config["x"], epoch), "epoch": epoch})

    scheduler = DABOScheduler(time_attr="epoch", seed=0)
    run = lab.run(train, scheduler, search_alg=lab.best_first(), num_samples=4)

    assert run.actions["resume"]
    assert run.fates["killed"]
    assert all(trial.steps == list(range(1, trial.step + 1)) for trial in run.record.trials)
    assert all("loss" in trial.last_result for trial in run.analysis.trials)
    assert Path(scheduler.best.checkpoint.path, "epoch").read_text() == "12"
    assert run.warnings == []


def test_a_driver_that_was_held_up_blames_no_trial(monkeypatch):
    clock, said, trial = SimpleNamespace(seconds=0), [], Mock(status="RUNNING")
    monkeypatch.setattr(watchdog, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    monkeypatch.setattr(watchdog, "warn", said.append)
    dog = watchdog.Watchdog(Settings())
    dog.hear(trial, 1)
    clock.seconds = 60
    dog.check([trial])
    assert not said
    for clock.seconds in range(61, 90):
        dog.check([trial])
    assert len(said) == 1


def test_a_silent_trial_is_named_once(lab, monkeypatch):
    monkeypatch.setattr(watchdog, "SILENT_SECONDS", 0)
    released = lab.folder / "released"

    def hang(config, step):
        while step == 4 and not released.exists():
            time.sleep(0.1)

    said = []
    monkeypatch.setattr(watchdog, "warn", lambda text: (said.append(text), released.touch()))
    run = lab.run(lab.function(before=hang), DABOScheduler(max_t=4), num_samples=1)
    assert len(said) == 1
    assert f"{run.record.trials[0].name} has not reported" in said[0]


def test_a_metric_that_is_not_one_number_is_refused():
    with pytest.raises(DaboError, match="must be reported as one number"):
        reports.read_report({"loss": [1, 2]}, Settings("loss"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metric": "los"}, "did not include the specified metric"),
        ({"metric": "loss", "time_attr": "epoch"}, "time_attr to one of loss"),
    ],
)
def test_a_report_that_cannot_be_read_says_what_to_change(lab, arguments, message):
    with pytest.raises(tune.TuneError, match=message):
        lab.run(lab.function(), DABOScheduler(mode="min", **arguments), metric=None, num_samples=1)
