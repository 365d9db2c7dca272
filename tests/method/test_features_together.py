"""Every feature with every other, on the scheduler's driver."""

import itertools
import warnings

import numpy as np
import pytest
from ray import tune

from dabo._history.state import State
from dabo._space.space import Space
from dabo._transfer.digest import EarlierTrial, digest_of
from dabo.benchmarks.data.table import Row
from dabo.benchmarks.replay.backend import SimulatedBackend
from dabo.benchmarks.replay.simulation import Setup, play
from dabo.report import write_report

STEPS = np.arange(1, 5)
EARLIER = [EarlierTrial({"x": x / 8}, STEPS, x / STEPS, True) for x in range(8)]
FEATURES = {
    "objectives": (("size", 1),),
    "repeat": ("seed", (0, 1)),
    "constraints": ("size <= 0.8",),
    "baseline": {"x": 0.2},
    "earlier": [digest_of("earlier", "loss", "min", EARLIER)],
    "score": "last",
}


def trained(config):
    luck = np.random.default_rng([int(config["x"] * 1e6), config.get("seed", 0)])
    return Row(config, 1 - config["x"] + (STEPS - 3) ** 2 / 9 + luck.normal(0, 0.02, len(STEPS)))


@pytest.mark.slow
@pytest.mark.parametrize("names", [*itertools.combinations(FEATURES, 2), [*FEATURES]], ids="+".join)
@pytest.mark.parametrize(
    "setup",
    [
        Setup(48, workers=3),
        Setup(48, checkpoint_every=0),
        Setup(None, workers=2, checkpoint_every=0),
    ],
    ids=["workers", "stop-only", "no budget"],
)
def test_a_search_ends_with_a_model_that_can_be_had(names, setup, tmp_path):
    backend = SimulatedBackend(
        [],
        setup,
        space=Space({"x": tune.uniform(0, 1)}),
        train=trained,
        samples=40,
        metrics=lambda config, step: {"size": config["x"]},
        max_t=len(STEPS),
        seed=0,
        **{name: FEATURES[name] for name in names},
    )
    with warnings.catch_warnings(action="ignore"):
        list(play(backend.rows, backend, setup))
    state = backend.state
    assert state.front and state.spent == (setup.budget or state.spent)
    for point in state.front:
        assert point.step == len(STEPS) or point.step in state.trials[point.trial].checkpoints
        assert point.config["x"] <= 0.8 or "constraints" not in names
    assert State.from_events(state.events).front == state.front
    assert write_report(state, tmp_path / "page.html")["winner"]["value"] == state.winner.value
