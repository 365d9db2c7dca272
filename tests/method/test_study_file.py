import json
import math

import pytest
import torch
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from ray import tune

from dabo import DaboError, Study

SPACE = {
    "x": tune.uniform(0, 1),
    "rate": tune.uniform(0, 1),
    "act": tune.choice([torch.nn.ReLU, 3]),
}


@pytest.mark.parametrize("candidates", [None, 300])
def test_a_loaded_study_goes_on_exactly_as_one_that_was_never_saved(toy, tmp_path, candidates):
    kept, saved = (
        Study(SPACE, max_t=10, budget=50, candidates=candidates and toy.pool(candidates), seed=3)
        for _ in range(2)
    )
    toy.run(kept)
    while toy.run(saved, jobs=7):
        saved.save(tmp_path / "study.json")
        saved = Study.load(tmp_path / "study.json")
    assert saved.decisions == kept.decisions
    assert (saved.trials, saved.best, saved.spent) == (kept.trials, kept.best, 50)


def test_a_space_with_a_lambda_must_be_passed_again(toy, tmp_path):
    space = SPACE | {"twice": tune.sample_from(lambda config: 2 * config["x"])}
    study = Study(space, max_t=5, budget=10, seed=0)
    toy.run(study, jobs=3)
    study.save(tmp_path / "study.json")
    with pytest.raises(DaboError, match="pass space="):
        Study.load(tmp_path / "study.json")
    assert Study.load(tmp_path / "study.json", space=space).ask() == study.ask()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": "dabo-study", "ver', "damaged"),
        ("[1, 2]", "not a saved study"),
        (json.dumps({"format": "dabo-study", "version": 99}), "upgrade"),
    ],
)
def test_a_bad_file_names_its_fault(tmp_path, text, message):
    (tmp_path / "study.json").write_text(text)
    with pytest.raises(DaboError, match=message):
        Study.load(tmp_path / "study.json")


def test_any_order_of_asks_tells_failures_saves_and_loads_keeps_the_books(toy, tmp_path):
    class Session(RuleBasedStateMachine):
        @initialize(budget=st.sampled_from([None, 6, 25]), size=st.sampled_from([None, 1, 6]))
        def start(self, budget, size):
            pool = size and toy.pool(size)
            self.study = Study(SPACE, max_t=6, budget=budget, candidates=pool, seed=0)
            self.out, self.told = {}, {}

        @rule()
        def ask(self):
            if job := self.study.ask():
                assert job.trial not in self.out
                assert self.told.get(job.trial, 0) == job.start < job.stop <= 6
                self.out[job.trial] = job
            else:
                assert self.study.done == (not self.out)

        @precondition(lambda self: self.out)
        @rule(data=st.data(), value=st.floats(0, 1) | st.floats(), twice=st.booleans())
        def tell(self, data, value, twice):
            trial = data.draw(st.sampled_from(sorted(self.out)))
            self.told[trial] = step = self.told.get(trial, 0) + 1
            for _ in range(1 + twice):
                self.study.tell(trial, step, value)
            if step == self.out[trial].stop or not math.isfinite(value):
                del self.out[trial]

        @precondition(lambda self: self.out)
        @rule(data=st.data())
        def fail(self, data):
            self.study.fail(self.out.pop(data.draw(st.sampled_from(sorted(self.out)))).trial)

        @rule()
        def save_and_load(self):
            self.study.save(tmp_path / "study.json")
            self.study = Study.load(tmp_path / "study.json")

        @invariant()
        def steps_count_once_and_within_the_budget(self):
            promised = sum(job.stop - self.told.get(t, 0) for t, job in self.out.items())
            assert self.study.spent == sum(self.told.values())
            assert self.study.spent + promised <= (self.study.budget or math.inf)

    Session.TestCase.settings = settings(
        max_examples=25, stateful_step_count=40, derandomize=True, deadline=None
    )
    Session.TestCase().runTest()
