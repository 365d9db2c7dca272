"""One table through real Tune and through the simulated clock: the decisions are the same."""

from functools import partial

import pytest

from dabo import DABOScheduler
from dabo.benchmarks.data.table import Row
from dabo.benchmarks.replay.backend import SimulatedBackend
from dabo.benchmarks.replay.simulation import Setup, play

STEP_SECONDS = 100.0
"""Reported, not slept. Beside it Tune's switches measure as free, whatever the machine's load."""

slow = partial(pytest.param, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("every", "budget", "arguments", "warnings"),
    [
        (1, 70, {}, 0),
        (0, 60, {"policy": "paper"}, 1),
        slow(3, None, {"start_all": True, "log_scale": True, "grace_period": 2}, 0),
        slow(1, None, {"pause": False}, 0),
    ],
    ids=["pausing", "no checkpoints", "sparse checkpoints", "pause=False"],
)
def test_tune_and_the_simulation_decide_alike(lab, every, budget, arguments, warnings):
    def report(config, step):
        return {"loss": lab.loss_at(config["x"], step), "time_this_iter_s": STEP_SECONDS}

    arguments = {"max_t": 12, "seed": 0, **arguments}
    scheduler = DABOScheduler(budget=budget, propose=False, **arguments)
    real = lab.run(lab.function(every=every, report=report), scheduler, num_samples=20)
    real.assert_nothing_wasted_or_lost()
    assert len(real.warnings) == warnings
    assert bool(real.actions["pause"]) == (every > 0 and arguments.get("pause", True))

    rows = [
        Row.recorded(trial.config, [lab.loss_at(trial.config["x"], n) for n in range(1, 13)])
        for trial in real.record.trials
    ]
    setup = Setup(budget, checkpoint_every=every)
    simulated = SimulatedBackend(rows, setup, mode="min", **arguments)
    order = [real.record.trials[step.row].id for step in play(rows, simulated, setup)]

    assert order == [step["trial"] for step in lab.steps()]
    assert simulated.state.decisions == real.record.decisions
    assert [t.fate for t in simulated.state.trials] == [t.fate for t in real.record.trials]
