"""The one recommendation, on searches whose future a scripted forecaster knows."""

import json
import shlex

import numpy as np
import pytest
import yaml
from ray import tune

import dabo
from dabo import Study
from dabo._history.events import Configured
from dabo._space.space import Space
from dabo.logs import Run, Runs
from dabo.record import read_record
from dabo.report import content, summary, write_report
from dabo.report.commands import LAUNCH_FILE, _as_yaml
from dabo.report.ranges import Choice, Interval
from dabo.report.sources import record_of
from dabo.schedulers.script.parameters import SweepSpace

FLOORS = [1.0, 2.0, 3.0, 1.5, 2.5, 1.2137, 1.8291]


@pytest.fixture
def advised(scripted):
    knows = scripted(lambda config, share: float(config["floor"]) + 1 - share, doubt=0.01)

    def next_of(study):
        record = record_of(study)
        figures = summary.figures_of(record, content.entries_of(record), None, None, model=knows)
        return figures["next"]

    return next_of


def searched(trained, waiting, **options):
    """A study whose budget went on the `trained` floors. They are text, and so have no edge."""
    pool = [{"floor": str(floor)} for floor in trained + waiting]
    study = Study(candidates=pool, max_t=4, budget=4 * len(trained), log_scale=False, **options)
    for trial, floor in enumerate(trained):
        for step in range(1, 5):
            metrics = {"ms": 10 / floor}
            study.tell(trial, step, floor + 1 - step / 4, charge=True, metrics=metrics)
    return study


def test_a_large_likely_gain_is_worth_going_on_for(advised):
    step = advised(study := searched(FLOORS, [0.6, 5]))
    assert (step["action"], step["sure"], step["budget"]) == ("continue", True, 28)
    assert step["chance"] > 0.9 and step["gain"] == pytest.approx(0.4, abs=0.05)
    assert "Another 28 steps have a chance of over 95% to find a better value" in step["reason"]
    exec(step["command"], {"study": study})
    assert study.budget == 56


@pytest.mark.parametrize(
    ("waiting", "reason"),
    [
        ([4, 5], "less likely than not"),
        ([0.992, 0.99], "is too small"),
        ([], "Every configuration"),
    ],
)
def test_it_stops_and_says_why(advised, waiting, reason):
    step = advised(searched(FLOORS, waiting))
    assert (step["action"], step["command"]) == ("stop", None) and reason in step["reason"]


def test_a_reached_goal_ends_it(advised):
    study = searched(FLOORS, [0.6])
    study.record.apply(Configured({"goal": 1.1}))
    assert advised(study)["action"] == "stop" and "goal of 1.1" in advised(study)["reason"]


def test_few_trials_cannot_tell(advised):
    step = advised(searched(FLOORS[:3], [4, 5]))
    assert (step["action"], step["sure"]) == ("continue", False)
    assert step["reason"].startswith("It cannot tell yet: only 3 configurations")


def test_an_unfinished_winner_is_to_be_finished(advised):
    study = searched(FLOORS, [0.74, 5])
    for step in (1, 2, 3):
        study.tell(7, step, 0.74 + 1 - step / 4, charge=True)
    step = advised(study)
    assert step["action"] == "continue" and step["gain"] == pytest.approx(0.25, abs=0.03)
    assert step["reason"].startswith("The winner is unfinished, at step 3 of 4.")


def test_a_front_has_a_recommendation(advised):
    step = advised(searched(FLOORS, [0.5, 0.7], objectives={"ms": "min"}))
    assert step["chance"] is not None and "for the same ms" in step["reason"]


def test_repeats_have_one(tmp_path):
    study = Study({"x": tune.uniform(0, 1)}, max_t=4, budget=40, seed=0, repeat={"fold": [0, 1]})
    while job := study.ask():
        for step in range(job.start + 1, job.stop + 1):
            floor = (job.config["x"] - 0.5) ** 2 + job.config["fold"] / 10
            study.tell(job.trial, step, floor + 1 / step)
    figures = write_report(study, tmp_path / "page.html")
    step, said = figures["next"], summary.sentences(figures)
    assert "to find a better mean value" in step["reason"] and step["budget"] > 0
    assert said["Next"] == f"{step['action'].capitalize()}. {step['reason']}"
    assert step["reason"] in (tmp_path / "page.html").read_text()
    assert figures["more_budget"]["done"] == (step["action"] == "stop")


def test_a_likely_gain_of_a_fifth_is_never_a_reason_to_stop(scripted):
    rng, steps = np.random.default_rng(0), np.arange(1.0, 4)
    runs = [
        Run(str(i), {"a": str(i % 5), "b": str(i % 4)}, steps, 1 + rng.random(3)) for i in range(12)
    ]
    record = record_of(Runs("old runs.csv", "loss", "min", "epoch", runs, []))
    hopeful = scripted(lambda config, share: 0.8)
    figures = summary.figures_of(
        record, content.entries_of(record), None, None, model=hopeful, logs="old runs.csv"
    )
    command = "DABOScheduler(budget=36, warm_start='old runs.csv', time_attr='epoch')"
    assert (figures["next"]["action"], figures["next"]["command"].split("  #")[0]) == (
        "continue",
        command,
    )


@pytest.fixture
def narrow(small_run):
    """A Tune run of eight trials, each better for its higher rate."""
    space = Space({"optim": {"lr": tune.loguniform(1e-5, 1e-3)}, "data": "x"}).to_json()
    events = small_run(space=space, budget=32, samples=None, proposes=True)
    del events[1:]
    for index, rate in enumerate(np.geomspace(1.2e-5, 9e-4, 8).tolist()):
        events.trial(index, f"t{index}", {"optim": {"lr": rate}, "data": "x"})
        events.stint(index, 0, 0, [np.log10(rate / 0.02) ** 2 + 1 / step for step in range(1, 5)])
        events.end(index, 5, "finished", "it reached max_t")
    return events


def test_the_command_widens_a_tune_run(narrow, tmp_path):
    folder = narrow.save(tmp_path / "it's a run")
    exec(write_report(folder, tmp_path / "page.html")["next"]["command"], {**globals()})
    wide = Space({"optim": {"lr": tune.loguniform(1e-5, 0.1)}, "data": "x"})
    settings = dabo.read_record(folder).settings
    assert (settings.space, settings.budget) == (wide.to_json(), 64)


@pytest.mark.parametrize("pool", [False, True])
def test_the_command_widens_a_study(tmp_path, monkeypatch, pool):
    def play(study):
        while job := study.ask():
            study.tell(job.trial, 1, np.log10(job.config["lr"] / 0.02) ** 2 + 0.1)
        return study

    monkeypatch.chdir(tmp_path)
    rates = [{"lr": rate} for rate in np.geomspace(1e-5, 1e-3, 10).tolist()] if pool else None
    study = play(Study({"lr": tune.loguniform(1e-5, 1e-3)}, "min", 1, 10, rates, seed=0))
    names = globals() | {"study": study}
    exec(write_report(study, "page.html")["next"]["command"], names)
    assert play(names["study"]).best.config["lr"] > 1e-3


def test_a_sweep_is_told_what_to_edit_and_what_to_run(narrow, tmp_path):
    folder = narrow.save(tmp_path / "my run")
    argv = ["dabo", "run", "a sweep.yaml", "--out", str(folder), "--workers", "2"]
    (folder / LAUNCH_FILE).write_text(
        json.dumps({"argv": argv, "arguments": ["-v"], "cwd": "/a b"})
    )
    step = write_report(folder, tmp_path / "page.html")["next"]
    assert step["action"] == "widen" and step == summary.next_of(read_record(folder), str(folder))
    words = ["cd", "/a b", "&&", *argv, "--budget", "64", "--", "-v"]
    assert shlex.split(step["command"], comments=True) == words
    edit = yaml.safe_load(step["command"].partition("in the sweep ")[2])
    assert edit == {"optim.lr": {"distribution": "log_uniform_values", "min": 1e-5, "max": 0.1}}


def test_an_interrupted_sweep_resumes_with_the_budget_that_it_was_given(small_run, tmp_path):
    folder = small_run(complete=False).save(tmp_path / "run")
    (folder / LAUNCH_FILE).write_text(json.dumps({"argv": ["dabo", "run", "s"], "budget": "2h"}))
    step = summary.next_of(read_record(folder), str(folder))
    assert (step["action"], step["command"]) == ("continue", "dabo run s --budget 2h")


@pytest.mark.parametrize(
    "domain",
    [
        *[Interval(1e-7, 0.1, True), Interval(0.0, 2.0, False), Interval(1, 9, False, 1)],
        *[Interval(16, 64, False, 8), Interval(2, 64, True, 1), Interval(0.5, 2.0, False, 0.25)],
        Choice([1e-5, 0.001, 0.1]),
    ],
)
def test_a_domain_means_the_same_in_a_sweep_and_in_python(domain):
    swept = SweepSpace(yaml.safe_load(f"x: {_as_yaml(domain)}"), grid=False).config
    assert Space(swept).to_json() == Space({"x": eval(repr(domain), {"tune": tune})}).to_json()
