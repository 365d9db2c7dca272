"""A study ends whatever its trials do, and names a winner wherever its budget could pay for one."""

import pytest
from ray import tune

from dabo import Study
from dabo._space.space import Space
from dabo.benchmarks.data.table import Row
from dabo.benchmarks.replay.backend import SimulatedBackend
from dabo.benchmarks.replay.simulation import Setup, play

SPACE = {"x": tune.uniform(0, 1), "rate": tune.uniform(0, 1)}


@pytest.mark.parametrize("budget", [None, 50, "1h"])
def test_a_study_whose_jobs_all_fail_ends_and_can_go_on(budget):
    study = Study(SPACE, max_t=5, budget=budget, seed=0)
    with pytest.warns(UserWarning, match="30 trials in a row"):
        while len(study.trials) < 100 and (job := study.ask()):
            study.fail(job.trial)
    assert len(study.trials) < 100 and study.done
    study.add({"x": 0.5, "rate": 0.5}, required=True)
    study.tell(study.ask().trial, 1, 0.5)
    assert not study.done


@pytest.mark.filterwarnings("ignore:.*none has reported")
@pytest.mark.parametrize(
    ("metrics", "effort"), [({}, 1), ({"ms": 30}, 0.1)], ids=["unknown", "missed"]
)
def test_a_study_with_no_feasible_trial_ends(knows, metrics, effort):
    study = Study(
        SPACE, max_t=1, seed=0, constraints=["ms <= 20"], model=knows, thoroughness=effort
    )
    while study.spent < 100 and (job := study.ask()):
        study.tell(job.trial, job.stop, job.config["x"], metrics=metrics)
    assert study.done and study.best is None


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("spare", [0, 1, 3])
@pytest.mark.parametrize("options", [{"score": "last"}, {"repeat": {"seed": [0, 1]}}], ids=str)
def test_a_budget_for_one_result_gives_a_winner(toy, knows, workers, spare, options):
    budget = 8 * (1 + ("repeat" in options)) + spare
    study = Study(SPACE, max_t=8, budget=budget, seed=0, model=knows, **options)
    while jobs := list(filter(None, [study.ask() for _ in range(workers)])):
        for job in jobs:
            for step in range(job.start + 1, job.stop + 1):
                study.tell(job.trial, step, toy.loss(job.config, step / 8))
    assert study.best.step == 8 and study.spent == budget


@pytest.mark.filterwarnings("ignore:.*saves no checkpoints")
@pytest.mark.parametrize("budget", [8, 9, 11])
def test_workers_that_cannot_pause_finish_a_trial_on_the_least_budget(toy, knows, budget):
    def train(config):
        return Row(config, [toy.loss(config, step / 8) for step in range(1, 9)])

    setup = Setup(budget, workers=4, checkpoint_every=0)
    backend = SimulatedBackend(
        [], setup, space=Space(SPACE), train=train, max_t=8, model=knows, seed=0
    )
    list(play(backend.rows, backend, setup))
    assert backend.state.front[0].step == 8
