"""Files that commit c8f3ce7 wrote open whole."""

import json
import pickle
import runpy
from dataclasses import replace
from pathlib import Path

import pytest
from ray import tune

from dabo import DABOScheduler, Study, read_record

DATA = Path(__file__).parent / "data" / "3"
EXPECTED = json.loads((DATA / "expected.json").read_text())
WRITER = runpy.run_path(str(Path(__file__).with_name("write_files_3.py")))


def as_json(record):
    return json.loads(json.dumps(WRITER["facts"](record)))


def test_a_saved_study_goes_on_also_in_a_new_space(tmp_path):
    Study.load(DATA / "study.json").save(tmp_path / "again.json")
    assert as_json(Study.load(DATA / "study.json").record) == EXPECTED["study"]
    study = Study.load(tmp_path / "again.json")
    assert as_json(study.record) == EXPECTED["study"] and study.policy == WRITER["POLICY"]
    out = [study.claim(i) for i, trial in enumerate(study.trials) if trial.status == "running"]
    assert len(out) == 1
    study.set_space({"x": tune.uniform(-1, 1)})
    while job := (out.pop() if out else study.ask()):
        study.tell(job.trial, job.stop, 2.0, metrics={"ms": 9})
    assert study.spent == 30 and min(trial.config["x"] for trial in study.trials) < 0


def test_a_noisy_study_keeps_its_winner():
    assert as_json(Study.load(DATA / "noisy.json").record) == EXPECTED["noisy"]


def test_a_cleaned_run_has_its_front_with_the_means_that_were_reported():
    """That release left the steps of deleted checkpoints out of a mean."""
    record = read_record(DATA / "record")
    found, expected = as_json(record), EXPECTED["record"]
    assert (found["trials"], found["decisions"]) == (expected["trials"], expected["decisions"])
    assert [point[:3] for point in found["front"]] == [point[:3] for point in expected["front"]]
    for best in record.front:
        assert best.value == pytest.approx(1 - best.config["x"] + 1 / 16)
        assert not record.trials[best.trial].discarded[best.step - 1]


def test_a_pickled_scheduler_has_its_arguments():
    old = pickle.loads((DATA / "scheduler.pkl").read_bytes())
    stored = replace(WRITER["POLICY"], patience=0.58)  # a pickle holds its own day's defaults too
    new = DABOScheduler(policy=stored, delete_checkpoints=True, **WRITER["ARGUMENTS"])
    assert vars(old).keys() == vars(new).keys()
    assert old._arguments == new._arguments
