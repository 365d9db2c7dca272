"""The rules, against a scripted forecaster: new weights cannot move these tests."""

import itertools
from collections import Counter

import pytest

from dabo import Study
from dabo.policy import Policy


def run_reviewing(study, toy, can_pause, seconds=lambda config: None):
    """Drive the study as a scheduler does: a trial keeps its worker while it is told to."""
    while job := study.ask():
        step, stop = job.start, job.stop
        while stop and step < stop:
            step += 1
            took = seconds(job.config)
            study.tell(job.trial, step, toy.loss(job.config, step / study.max_t), seconds=took)
            if study.seconds_left is not None:
                study.seconds_left -= took
            if step == stop:
                stop = study.review(job.trial, can_pause=can_pause).stop
    return Counter(decision.action for decision in study.decisions)


@pytest.mark.parametrize("budget", [None, 150])
def test_a_trial_that_cannot_pause_is_only_continued_or_killed(toy, knows, budget):
    study = Study(max_t=20, budget=budget, candidates=toy.pool(64), seed=0, model=knows)
    actions = run_reviewing(study, toy, can_pause=False)
    assert actions["pause"] == actions["resume"] == 0
    assert actions["kill"] > 3
    assert study.best.step == 20
    assert study.best.value < 0.02
    assert study.spent == budget or study.spent < 0.3 * 64 * 20


def test_a_trial_is_never_resumed_right_after_its_pause(toy, knows):
    study = Study(max_t=20, budget=150, candidates=toy.pool(64), seed=0, model=knows)
    assert run_reviewing(study, toy, can_pause=True)["resume"] > 0
    moves = [decision for decision in study.decisions if decision.action != "kill"]
    for first, second in zip(moves, moves[1:], strict=False):  # noqa: RUF007
        assert (first.action, first.trial) != ("pause", second.trial)


def test_costly_switches_are_made_less_often(toy, knows):
    switches = []
    for cost in (0, 5):
        study = Study(max_t=30, budget=250, candidates=toy.pool(64), seed=0, model=knows)
        study.switch_seconds = cost
        switches.append(run_reviewing(study, toy, True, lambda config: 2.0)["resume"])
    assert switches[1] < switches[0]


def test_under_a_clock_the_cheaper_of_two_equal_kinds_gets_the_steps(toy, knows):
    pool = [config | {"slow": slow} for config in toy.pool(40) for slow in (False, True)]
    study = Study(max_t=10, candidates=pool, seed=0, model=knows)
    study.seconds_left = 300
    run_reviewing(study, toy, True, lambda config: 10.0 if config["slow"] else 1.0)
    steps = Counter()
    for trial in study.trials:
        steps[trial.config["slow"]] += trial.step
    assert steps[False] > 4 * steps[True]


def test_under_a_clock_a_quick_step_is_no_bargain_if_its_report_is_slow(toy, knows):
    pool = [config | {"slow": slow} for config in toy.pool(40) for slow in (False, True)]
    slow_steps = Counter()
    for report_seconds, seed in itertools.product((0, 1), range(3)):
        study = Study(max_t=10, budget=100, candidates=pool, seed=seed, model=knows)
        study.seconds_left, study.report_seconds = 1000, report_seconds
        run_reviewing(study, toy, True, lambda config: 0.01 if config["slow"] else 0.001)
        slow_steps[report_seconds] += sum(t.step for t in study.trials if t.config["slow"])
    assert slow_steps[1] > 1.5 * slow_steps[0]


def test_a_leader_that_only_gets_worse_is_not_finished(toy, scripted):
    knows = scripted(lambda config, share: 1 / (50 * share) + 2.5 * share)
    study = Study(max_t=50, candidates=[{"x": 0}], seed=0, model=knows)
    toy.run(study, lambda config, step: 1 / step + 0.05 * step)
    assert study.best.step in (4, 5)
    assert study.trials[0].step < 50


@pytest.mark.parametrize(("spikes", "believed"), [({5}, False), ({4, 5}, True)])
def test_one_bad_report_is_not_believed_but_two_are(toy, spikes, believed):
    pool = [{"x": 0.2, "rate": 0.5}, {"x": 0.7, "rate": 0.4}]
    study = Study(max_t=20, candidates=pool, seed=0)  # only a real forecaster is misled by it
    for step in range(1, 21):
        study.tell(0, step, toy.loss(pool[0], step / 20))
    for step in range(1, 6):
        study.tell(1, step, 50.0 if step in spikes else toy.loss(pool[1], step / 20), charge=True)
    decision = study.review(1, can_pause=False)
    assert (decision.forecast[1] > 1) == believed
    assert believed or decision.action == "continue"


@pytest.mark.parametrize("free", [{"stop_cost": 0}, {"stop_ratio": 1}])
def test_a_final_stop_has_a_cost(toy, scripted, free):
    knows, trials_started = scripted(toy.loss, 0.3), Counter()
    for policy, seed in itertools.product((Policy(**free), Policy()), range(5)):
        pool = toy.pool(200, seed)
        study = Study(max_t=20, budget=150, candidates=pool, seed=0, model=knows, policy=policy)
        trials_started[policy] += run_reviewing(study, toy, can_pause=False)["start"]
    assert trials_started[Policy()] < trials_started[Policy(**free)]


def test_infeasible_trials_do_not_use_up_a_search_with_no_budget(toy, knows):
    def starts_after(ms):
        study = Study(max_t=20, candidates=toy.pool(64), seed=0, model=knows, constraints="ms <= 1")
        for trial, step in itertools.product(range(32), (1, 2, 20)):
            study.tell(trial, step, 1.0, charge=True, metrics={"ms": ms})
        study.tell(32, 20, 1.0, charge=True, metrics={"ms": 0})
        return study.ask() is not None

    assert starts_after(ms=2)
    assert not starts_after(ms=0)


def test_with_no_budget_a_contender_goes_on_when_the_allowance_is_spent(toy, knows):
    pool = [{"x": 0.4, "rate": 1}, {"x": 0.7, "rate": 1}]
    study = Study(max_t=20, candidates=pool, seed=0, model=knows, thoroughness=0.01)
    for trial, step in enumerate([20, 2]):
        study.tell(trial, step, toy.loss(pool[trial], step / 20), charge=True)
    toy.run(study)
    assert (study.best.trial, study.best.step) == (1, 20)


@pytest.mark.parametrize("can_pause", [False, True])
def test_a_tight_budget_still_gives_every_promised_trial_a_report(toy, knows, can_pause):
    study = Study(max_t=12, budget=16, candidates=toy.pool(8), seed=0, model=knows, start_all=True)
    run_reviewing(study, toy, can_pause)
    assert all(trial.steps for trial in study.trials)
    assert study.spent == 16


def test_the_first_trial_does_not_run_alone(toy, knows):
    jobs = toy.run(Study(max_t=27, budget=45, candidates=toy.pool(20), seed=0, model=knows), jobs=4)
    assert [job.start for job in jobs] == [0, 0, 0, 0]


@pytest.mark.parametrize("length", [19, 20])
def test_a_warm_start_that_cannot_be_beaten_still_leads_to_a_good_trial(toy, knows, length):
    study = Study(max_t=20, budget=40, candidates=toy.pool(64), seed=0, model=knows)
    for config in [{"x": 0.7, "rate": 1.0}, *toy.pool(20, seed=1)]:
        earlier = study.add(config)
        for step in range(1, length + 1):
            study.tell(earlier, step, toy.loss(config, step / 20))
        study.kill(earlier, "it ran in an earlier experiment")
    jobs = toy.run(study)
    assert abs(jobs[0].config["x"] - 0.7) < 0.15
    assert min(toy.loss(job.config, job.stop / 20) for job in jobs) < 0.01
    first = next(decision for decision in study.decisions if decision.action == "start")
    assert first.chance > 0.05


def test_thoroughness_buys_a_longer_search(toy, scripted):
    spent, knows = [], scripted(toy.loss, 0.3)
    for thoroughness in (0.2, 1, 5):
        pool = toy.pool(64)
        study = Study(max_t=20, candidates=pool, seed=0, model=knows, thoroughness=thoroughness)
        toy.run(study)
        spent.append(study.spent)
    assert spent[0] < spent[1] < spent[2]


@pytest.mark.parametrize("seed", range(3))
def test_eight_workers_finish_the_leader(toy, scripted, seed):
    def loss(config, share):
        return (config["x"] - 0.3) ** 2 + (50 * share) ** -0.5

    study = Study(max_t=50, budget=300, candidates=toy.pool(100), seed=seed, model=scripted(loss))
    out = []
    while out := out + list(itertools.islice(iter(study.ask, None), 8 - len(out))):
        for job in out:
            step = study.trials[job.trial].step + 1
            study.tell(job.trial, step, loss(job.config, step / 50))
        out = [job for job in out if study.trials[job.trial].step < job.stop]
    assert (study.spent, study.best.step) == (300, 50)


def test_the_leader_waits_for_a_rival_when_only_one_of_them_can_be_finished(toy, scripted):
    def loss(config, share):
        return config["x"] + (50 * share) ** -0.5

    pool = [{"x": 0.21}, {"x": 0.2}]
    study = Study(max_t=50, budget=32, candidates=pool, seed=0, model=scripted(loss))
    for trial, steps in enumerate([40, 26]):
        for step in range(1, steps + 1):
            study.tell(trial, step, loss(pool[trial], step / 50))
    study.claim(1, stop=40)
    assert study.ask() is None and not study.done
    study.tell(1, 40, loss(pool[1], 40 / 50))
    toy.run(study, lambda config, step: loss(config, step / 50))
    assert (study.best.trial, study.best.step) == (1, 50)


def test_a_budget_of_one_trial_searches_as_widely_as_one_step_less(toy, knows):
    started = []
    for budget in (29, 30, 31):
        study = Study(max_t=30, budget=budget, candidates=toy.pool(64), seed=0, model=knows)
        started.append(len({job.trial for job in toy.run(study)}))
    assert min(started) >= max(started) - 1 > 1
