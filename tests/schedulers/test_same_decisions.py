"""Random searches through every adapter. Each decision follows from the log before it alone."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import optuna
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from ray import tune

from dabo import DABOScheduler, Study
from dabo._history.state import State
from dabo._scheduling.search import Search
from dabo._storage import event_json
from dabo.benchmarks.data.table import Row
from dabo.benchmarks.replay.backend import SimulatedBackend
from dabo.benchmarks.replay.simulation import Setup, play
from dabo.cli import main
from dabo.schedulers.optuna import DABOPruner, DABOSampler

STEPS = 6


@dataclass(frozen=True)
class Case:
    seed: int
    samples: int
    budget: int | None
    pause: bool
    grace_period: int | None
    constraints: tuple
    diverges_above: float

    @property
    def arguments(self):
        shared = ("seed", "budget", "grace_period", "constraints")
        return {"max_t": STEPS} | {name: getattr(self, name) for name in shared}

    @property
    def configs(self):
        return [{"x": x} for x in np.random.default_rng(self.seed).random(self.samples).tolist()]

    def curve(self, config):
        rng, x = np.random.default_rng([self.seed, int(config["x"] * 1e6)]), config["x"]
        values = (x - 0.3) ** 2 + np.arange(1, STEPS + 1) ** -rng.uniform(0.2, 1)
        values += rng.exponential(0.1, STEPS) ** 2
        return values if x <= self.diverges_above else np.r_[values[:2], np.nan]


CASES = st.builds(
    Case,
    seed=st.integers(0, 2**16),
    samples=st.integers(2, 40),
    budget=st.none() | st.integers(5, 40),
    pause=st.booleans(),
    grace_period=st.sampled_from([None, 2]),
    constraints=st.sampled_from([(), ("size <= 0.6",)]),
    diverges_above=st.sampled_from([0.8, 1]),
)


def examples(count):
    options = {"suppress_health_check": list(HealthCheck), "phases": [Phase.generate]}
    return settings(max_examples=count, deadline=None, derandomize=True, database=None, **options)


@pytest.fixture
def checked(monkeypatch):
    """Holds every decision against that of a new search, made from the stored log alone."""
    decide, moves = Search._decide, []

    def both(search, *question):
        stored = map(event_json.to_dict, search.state.events)
        state = State.from_events(map(event_json.from_dict, stored))
        anew = decide(Search(state, search.candidates.space), *question)
        assert decide(search, *question) == anew
        moves.extend(move for move in anew if move.decision.horizon)
        return anew

    monkeypatch.setattr(Search, "_decide", both)
    return moves


def through_study(case, configs):
    study = Study(candidates=configs, **case.arguments)
    while job := study.ask():
        step, stop, curve = job.start, job.stop, case.curve(job.config)
        while stop:
            step += 1
            study.tell(job.trial, step, curve[step - 1], metrics={"size": job.config["x"]})
            if study.spent == case.budget:
                return study.record
            stop = study.review(job.trial, can_pause=case.pause).stop
    return study.record


def through_replay(case):
    class OnRequest(SimulatedBackend):
        saving = "on request"

    rows, setup = [Row(config, case.curve(config)) for config in case.configs], Setup(case.budget)
    backend = OnRequest(
        rows,
        setup,
        metrics=lambda config, step: {"size": config["x"]},
        pause=case.pause,
        **case.arguments,
    )
    list(play(rows, backend, setup))
    return backend.state


def verdicts(record):
    """Without those that only close the trials at the run's end."""
    return [decision for decision in record.decisions if decision.stop or decision.horizon]


@examples(8)
@given(CASES)
def test_a_study_and_a_replay_decide_alike(checked, case):
    replayed = through_replay(case)
    assert verdicts(through_study(case, case.configs)) == verdicts(replayed) != []


@examples(4)
@given(CASES)
def test_optuna_decides_as_its_log_says(checked, case):
    def objective(trial):
        for step, value in enumerate(case.curve({"x": trial.suggest_float("x", 0, 1)}), 1):
            trial.report(value, step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return value

    sampler, pruner = DABOSampler(STEPS, case.seed), DABOPruner(grace_period=case.grace_period)
    study = optuna.create_study(sampler=sampler, pruner=pruner)
    study.optimize(objective, n_trials=6)
    assert len(checked) >= 5
    checked.clear()


@pytest.mark.slow
@examples(4)
@given(CASES)
def test_tune_and_a_study_decide_alike(lab, checked, case):
    case = replace(case, budget=case.budget and max(case.budget, 10))
    curves = {config["x"]: case.curve(config).tolist() for config in case.configs}

    class Model(lab.trainable_class()):
        def step(self):
            self.done, x = self.done + 1, self.config["x"]
            # Beside such a step Tune's switches measure as free, whatever the machine's load.
            return {"loss": curves[x][self.done - 1], "size": x, "time_this_iter_s": 100.0}

    draws = iter(curves)
    config = {"x": tune.sample_from(lambda: next(draws))}
    scheduler = DABOScheduler(pause=case.pause, propose=False, score="best", **case.arguments)
    record = lab.run(Model, scheduler, config=config, num_samples=case.samples).record
    assert verdicts(record) == verdicts(through_study(case, case.configs)) != []


@pytest.mark.slow
@examples(2)
@given(CASES)
def test_a_sweep_decides_as_its_log_says(two_cpus, tmp_path_factory, monkeypatch, checked, case):
    monkeypatch.chdir(folder := tmp_path_factory.mktemp("sweep"))
    script = f"for n in $(seq {STEPS}); do echo loss=$((${{1#x=}} + 600 / n)); done"
    (folder / "train.sh").write_text(script)
    (folder / "sweep.yaml").write_text(
        "command: [sh, train.sh, '${args_no_hyphens}']\nmetric: {name: loss}\n"
        "parameters: {x: {min: 1, max: 999}}\nrun_cap: 8\n"
        f"dabo: {{max_t: {STEPS}, seed: {case.seed}}}"
    )
    with warnings.catch_warnings(action="ignore"), pytest.raises(SystemExit) as ended:
        main(["run", "sweep.yaml", "--out", "run"])
    assert ended.value.code == 0
    assert len(checked) >= 3
    checked.clear()
