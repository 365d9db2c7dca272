"""`DABOSampler` and `DABOPruner` in Optuna studies."""

import math
import pickle
import subprocess
import sys

import numpy as np
import optuna
import pytest
from optuna.distributions import FloatDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from dabo._scheduling.search import Search
from dabo.errors import DaboError
from dabo.report import write_report
from dabo.schedulers.optuna import DABOPruner, DABOSampler
from dabo.schedulers.optuna._space import SeenSpace

MAX_T = 6
UNIT = {"x": FloatDistribution(0, 1)}


def loss(config, share):
    return abs(config.get("x", 0) - 0.3) + 1 - share


@pytest.fixture
def model(scripted):
    return scripted(loss)


def objective(trial, sign=1, first=1, length=MAX_T, curve=loss):
    config = {"x": trial.suggest_float("x", 0, 1)}
    for done in range(1, length + 1):
        value = sign * curve(config, done / length)
        trial.report(value, done - 1 + first)
        if trial.should_prune():
            raise optuna.TrialPruned
    return value


def study_of(model, grace_period=None, max_t=MAX_T, seed=0, **options):
    sampler, pruner = DABOSampler(max_t, seed, model=model), DABOPruner(grace_period=grace_period)
    return optuna.create_study(sampler=sampler, pruner=pruner, **options)


def history(study):
    return [(t.params, t.state, len(t.intermediate_values)) for t in study.trials]


def enqueue(study, *xs):
    for x in xs:
        study.enqueue_trial({"x": x})


def storage_at(path):
    return JournalStorage(JournalFileBackend(path)) if path.endswith("log") else f"sqlite:///{path}"


def test_the_pair_finds_the_best_and_says_why_it_prunes(model):
    study = study_of(model)
    enqueue(study, 0.8, 0.95)
    study.optimize(objective, n_trials=12)
    assert study.best_params["x"] == pytest.approx(0.3, abs=0.05)
    assert history(study)[:2] == [
        ({"x": 0.8}, TrialState.COMPLETE, MAX_T),
        ({"x": 0.95}, TrialState.PRUNED, 1),
    ]
    pruned = study.get_trials(states=[TrialState.PRUNED])
    assert list(study.user_attrs) == [f"dabo_reason:{trial.number}" for trial in pruned]
    assert "chance to beat" in study.user_attrs["dabo_reason:1"]


def test_direction_and_first_step_change_nothing(model):
    studies = [study_of(model), study_of(model, direction="maximize"), study_of(model, seed=1)]
    for study, terms in zip(studies, [(1, 1), (-1, 0), (1, 1)], strict=True):
        study.optimize(lambda trial, terms=terms: objective(trial, *terms), n_trials=8)
    assert history(studies[0]) == history(studies[1]) != history(studies[2])


def test_a_trial_that_could_win_gives_way_to_a_far_better_fresh_one(scripted):
    study = study_of(scripted(loss, doubt=0.2))
    enqueue(study, 0.9, 0.95)
    study.optimize(objective, n_trials=2)
    assert "another trial scores far higher" in study.user_attrs["dabo_reason:1"]


@pytest.mark.parametrize("pruner", [optuna.pruners.NopPruner(), optuna.pruners.HyperbandPruner()])
def test_the_sampler_alone_sees_every_trial(model, pruner, monkeypatch):
    seen, posterior = [], model.posterior
    monkeypatch.setattr(model, "posterior", lambda o: seen.append(len(o.curves)) or posterior(o))
    study = optuna.create_study(sampler=DABOSampler(MAX_T, 0, model=model), pruner=pruner)
    study.optimize(objective, n_trials=8)
    assert seen == list(range(1, 8))
    assert study.best_params["x"] == pytest.approx(0.3, abs=0.1)


def test_the_pruner_alone_keeps_to_its_grace_period(model):
    study = optuna.create_study(pruner=DABOPruner(MAX_T, 3, model=model))
    enqueue(study, 0.5, 0.9, 0.3)
    study.optimize(objective, n_trials=3)
    assert [steps for *_, steps in history(study)] == [MAX_T, 3, MAX_T]


def test_the_best_trial_finishes_although_it_worsens(scripted):
    def overfits(config, share):
        return config["x"] + share

    study = study_of(scripted(overfits))
    enqueue(study, 0.9, 0.5, 0.7)
    study.optimize(lambda trial: objective(trial, curve=overfits), n_trials=3)
    assert [steps for *_, steps in history(study)] == [MAX_T, MAX_T, 1]


@pytest.mark.parametrize("alive", [False, True])
def test_only_a_leader_that_still_reports_is_a_rival(model, alive):
    study = study_of(model)
    enqueue(study, 0.95, 0.3, 0.9)
    study.optimize(objective, n_trials=1)  # which shows what the reports mean
    leader, other = study.ask(UNIT), study.ask(UNIT)
    leader.report(0.1, 1)
    other.report(1.4, 1)
    assert not other.should_prune()
    if alive:
        leader.report(0.05, 2)
    other.report(1.3, 2)
    assert other.should_prune() == alive


def test_nan_is_waited_out_at_first_and_fatal_later(model):
    study = study_of(model)
    trial, verdicts = study.ask(UNIT), []
    assert not trial.should_prune()
    for step, value in enumerate([math.nan, 0.5, math.nan]):
        trial.report(value, step)
        verdicts.append(trial.should_prune())
    assert verdicts == [False, False, True]
    assert "diverged" in study.user_attrs["dabo_reason:0"]


@pytest.mark.parametrize("max_t", [None, MAX_T])
def test_an_objective_that_never_reports_is_searched(model, max_t):
    def silent(trial):
        x = trial.suggest_float("x", 0, 1)
        if trial.number in (0, 3):
            raise optuna.TrialPruned
        return math.nan if trial.number == 4 else abs(x - 0.3)

    study = study_of(model, max_t=max_t)
    study.optimize(silent, n_trials=12)
    assert np.median([trial.value for trial in study.trials[5:]]) < 0.12


def test_each_trial_may_have_its_own_length(model):
    study = study_of(model, max_t="epochs")
    study.enqueue_trial({"x": 0.3, "epochs": 4})
    study.enqueue_trial({"x": 0.9, "epochs": 1})
    study.optimize(lambda t: objective(t, length=t.suggest_int("epochs", 1, 8)), n_trials=5)
    assert [trial.state for trial in study.trials[:2]] == [TrialState.COMPLETE] * 2


def test_a_small_space_is_covered_and_then_sampled_again(model):
    study = study_of(model)
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1, step=0.25), n_trials=8)
    assert sorted(trial.value for trial in study.trials[:5]) == [0, 0.25, 0.5, 0.75, 1]
    assert len(study.get_trials(states=[TrialState.COMPLETE])) == 8


def test_the_model_learns_from_the_values_that_a_trial_took(model, monkeypatch):
    seen, posterior = [], model.posterior
    monkeypatch.setattr(model, "posterior", lambda o: seen.append(o) or posterior(o))
    study = study_of(model)
    for fixed in ({}, {"y": 7}, {}):
        study.enqueue_trial(fixed)
        study.optimize(lambda t: t.suggest_float("x", 0, 1) + t.suggest_int("y", 0, 999), 1)
    assert seen[-1].configs[: len(seen[-1].curves)] == [t.params for t in study.trials[:2]]


def branching(trial):
    optimizer = trial.suggest_categorical("optimizer", ["adam", "sgd", None])
    trial.suggest_float("lr", *((0.1, 1) if optimizer == "sgd" else (1e-4, 1e-2)), log=True)
    if optimizer == "sgd":
        trial.suggest_float("momentum", 0, 1)
    for layer in range(trial.suggest_int("layers", 1, 3)):
        trial.suggest_int(f"width{layer}", 3, 9, step=2)
    return 0


def test_samples_of_a_conditional_space_are_what_the_objective_asks_for():
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(branching, n_trials=30)
    space, rng = SeenSpace(study.trials[::-1]), np.random.default_rng(0)
    assert all(map(space.explains, study.trials))
    configs = [space.sample(rng) for _ in range(60)]
    configs += [space.perturb(config, rng, 0.3) for config in configs]
    assert len({frozenset(config) for config in configs}) == 6
    for config in configs:
        asked = optuna.trial.FixedTrial(config)
        branching(asked)
        assert asked.params == config
        optuna.trial.create_trial(params=config, distributions=asked.distributions, value=0)


def test_a_conditional_space_is_proposed_from_once_it_is_known(model, monkeypatch):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(branching, n_trials=30)
    study.sampler = DABOSampler(seed=0, model=model)
    monkeypatch.delattr(DABOSampler, "sample_independent")
    study.optimize(branching, n_trials=5)
    assert len(study.get_trials(states=[TrialState.COMPLETE])) == 35


def test_an_edited_objective_is_followed(model):
    study = study_of(model)
    study.optimize(lambda t: t.suggest_float("old", 0, 1) + t.suggest_float("x", 0, 1), n_trials=4)
    study.optimize(lambda t: t.suggest_float("x", 2, 3) + t.suggest_int("new", 0, 1), n_trials=2)
    trial = study.ask()
    assert trial.relative_params.keys() == {"x", "new"}
    assert 2 <= trial.relative_params["x"] <= 3


def test_threads_share_a_study(model):
    study = study_of(model)
    study.optimize(objective, n_trials=16, n_jobs=4)
    assert len({trial.params["x"] for trial in study.trials}) == 16
    assert study.best_value == min(trial.value for trial in study.trials)


@pytest.mark.parametrize("name", [pytest.param("study.db", marks=pytest.mark.slow), "study.log"])
def test_workers_with_one_seed_share_a_storage_and_take_it_up_later(model, tmp_path, name):
    def opened():
        storage = storage_at(str(tmp_path / name))
        return study_of(model, study_name="shared", storage=storage, load_if_exists=True)

    first = opened()
    enqueue(first, 0.3)
    first.optimize(objective, n_trials=1)
    later = [opened(), opened()]
    assert len({study.ask(UNIT).params["x"] for study in later}) == 2
    enqueue(first, 0.9)
    later[0].optimize(objective, n_trials=1)
    assert history(first)[-1] == ({"x": 0.9}, TrialState.PRUNED, 1)


def test_the_report_gives_the_pruners_reason(model, tmp_path):
    study = study_of(model, storage=storage_at(str(tmp_path / "study.log")))
    enqueue(study, 0.3, 0.9)
    study.optimize(objective, n_trials=2)
    write_report(tmp_path / "study.log", tmp_path / "report.html")
    story = f"Killed at step 1: {study.user_attrs['dabo_reason:1']}."
    assert story in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_pickled_study_goes_on():
    study = study_of(None)
    study.optimize(objective, n_trials=2)
    copy = pickle.loads(pickle.dumps(study))
    copy.optimize(objective, n_trials=1)
    assert history(copy)[:-1] == history(study)


def test_a_pruner_forgets_an_earlier_study_of_the_same_name(model):
    pruner = DABOPruner(MAX_T, model=model)
    for xs in [(0.3, 0.9), (0.9, 0.3)]:
        study = optuna.create_study(study_name="again", pruner=pruner)
        enqueue(study, *xs)
        study.optimize(objective, n_trials=2)
    assert [steps for *_, steps in history(study)] == [MAX_T, MAX_T]


def test_each_report_is_read_once(model, monkeypatch):
    told, tell = [], Search.tell
    monkeypatch.setattr(Search, "tell", lambda *a, **k: told.append(a) or tell(*a, **k))
    study = study_of(model)
    study.optimize(objective, n_trials=6)
    reports = sum(steps for *_, steps in history(study))
    study.ask(UNIT)  # the last trial's end is read now
    assert len(told) == reports


def test_a_report_past_max_t_or_a_bound_is_pointed_out(model):
    study = optuna.create_study(pruner=DABOPruner(3, bounds=(1, None), model=model))
    enqueue(study, 0.3, 0.3)
    with pytest.warns(UserWarning) as caught:
        study.optimize(objective, n_trials=2)
    said = " ".join(str(warning.message) for warning in caught)
    assert "beyond max_t" in said and "beyond its bound of 1" in said


def test_five_objectives_are_refused():
    study = optuna.create_study(directions=["minimize"] * 5, sampler=DABOSampler())
    with pytest.raises(DaboError, match="4 objectives at most"):
        study.ask(UNIT)


def test_settings_that_disagree_are_refused():
    study = optuna.create_study(sampler=DABOSampler(5), pruner=DABOPruner(6))
    with pytest.raises(DaboError, match="max_t=5 and DABOPruner has max_t=6"):
        study.ask(UNIT)


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (DABOSampler, {"max_t": 0}),
        (DABOSampler, {"seed": -1}),
        (DABOSampler, {"bounds": (1, 0)}),
        (DABOPruner, {"policy": "other"}),
        (DABOPruner, {"grace_period": 6, "max_t": 5}),
    ],
)
def test_a_bad_argument_is_refused_at_once(kind, arguments):
    with pytest.raises(DaboError, match=next(iter(arguments))):
        kind(**arguments)


WORKER = """
import runpy, sys, optuna
tests = runpy.run_path(sys.argv[1])
storage = tests["storage_at"](sys.argv[2])
study = tests["study_of"](None, study_name="shared", storage=storage, load_if_exists=True)
study.optimize(tests["objective"], n_trials=10)
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", ["study.db", "study.log"])
def test_processes_share_a_storage(tmp_path, name):
    path = str(tmp_path / name)
    study = optuna.create_study(study_name="shared", storage=storage_at(path))
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, __file__, path]) for _ in range(2)]
    assert [worker.wait() for worker in workers] == [0, 0]
    assert len({trial.params["x"] for trial in study.trials}) == 20
    assert study.best_value == min(trial.value for trial in study.trials)
