"""Files that commit 9d58b6c wrote open whole."""

import json
import pickle
import runpy
from dataclasses import replace
from pathlib import Path

from dabo import Study, read_record
from dabo.policy import POLICIES

DATA = Path(__file__).parent / "data" / "2"
EXPECTED = json.loads((DATA / "expected.json").read_text())
facts = runpy.run_path(str(Path(__file__).with_name("write_files_2.py")))["facts"]


def as_json(record):
    return json.loads(json.dumps(facts(record)))


def test_a_saved_study_goes_on(tmp_path):
    Study.load(DATA / "study.json").save(tmp_path / "again.json")
    for study in map(Study.load, (DATA / "study.json", tmp_path / "again.json")):
        assert as_json(study.record) == EXPECTED["study"]
        assert (study.policy.growth, study.switch_seconds, study.baseline.trial) == (0.2, 3, 0)
        out = [study.claim(i) for i, trial in enumerate(study.trials) if trial.status == "running"]
        assert len(out) == 1
        while job := (out.pop() if out else study.ask()):
            assert job.stop <= job.config["epochs"]
            study.tell(job.trial, job.stop, 1.0, metrics={"ms": 1})
        assert study.spent == 14


def test_a_record_keeps_its_own_clock():
    record = read_record(DATA / "record")
    assert as_json(record) == EXPECTED["record"]
    settings = record.settings
    assert (settings.clock, settings.offset, settings.complete) == ("known", 1, True)
    assert (settings.constraints, settings.bounds) == (("ms <= 8",), (0, None))


def test_a_pickled_policy_becomes_the_rule_that_it_followed():
    policies = pickle.loads((DATA / "policies.pkl").read_bytes())
    assert list(map(type, policies.values())) == list(map(type, POLICIES.values()))
    for name in ("default", "paper"):
        assert policies[name] == replace(POLICIES[name], growth=0.2)
