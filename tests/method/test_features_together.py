"""Every feature with every other, on the scheduler's driver: the right configuration wins."""

import itertools
import warnings

import numpy as np
import pytest
from ray import tune

from dabo._history.digest import EarlierTrial, digest_of
from dabo._history.events import Discarded
from dabo._history.state import State
from dabo._space.space import Space
from dabo.benchmarks.data.table import Row
from dabo.benchmarks.replay.backend import SimulatedBackend
from dabo.benchmarks.replay.simulation import Setup, play
from dabo.report import write_report

STEPS = np.arange(1, 9)
EARLIER = [EarlierTrial({"x": x / 8}, STEPS, x / STEPS, True) for x in range(8)]
FEATURES = {
    "objectives": (("size", 1),),
    "repeat": ("fold", (0, 1)),
    "constraints": ("size <= 0.8",),
    "baseline": {"x": 0.2},
    "earlier": [digest_of("earlier", "loss", "min", EARLIER)],
    "score": "last",
    "mode": "max",
    "cleaning": True,
}
SETUPS = {
    "workers": Setup(96, workers=3),
    "stop-only": Setup(96, checkpoint_every=0),
    "no budget": Setup(None, workers=2),
}
SPIKED, STEADY, OVERFITTING, FICKLE, HEAVY = 0.2, 0.4, 0.6, 0.7, 0.9
"""Each is its `x`, which is also its size."""


class Backend(SimulatedBackend):
    """With `cleaning`, it deletes what `delete_checkpoints` would."""

    def __init__(self, rows, setup, names, cleaning=False, **options):
        options |= {"max_t": len(STEPS), "seed": 0, "metrics": lambda c, step: {"size": c["x"]}}
        given = {name: FEATURES[name] for name in names}
        self.cleaning = given.pop("cleaning", cleaning)
        super().__init__(rows, setup, **options, **given)
        with warnings.catch_warnings(action="ignore"):
            list(play(self.rows, self, setup))

    def report(self, row, step, value, last):
        goes_on = super().report(row, step, value, last)
        kept = self.state.scoreboard.steps_to_keep() if self.cleaning else ()
        for index, trial in enumerate(self.state.trials if self.cleaning else []):
            for each, gone in zip(trial.steps, trial.discarded, strict=True):
                is_latest = each == trial.step and not (trial.final and trial.fate == "killed")
                if each in trial.checkpoints and not (gone or is_latest or (index, each) in kept):
                    self.state.apply(Discarded(index, each))
        return goes_on


def truth(x, fold, steps):
    if x == OVERFITTING:
        return 0.3 + 0.12 * abs(steps - 3)
    floor = {SPIKED: 0.7, STEADY: 0.5, FICKLE: 0.2 + 0.5 * fold, HEAVY: 0.05}[x]
    return floor + 0.5**steps


def cases(everything):
    pairs = [*itertools.combinations(FEATURES, 2), (), [*FEATURES]]
    for (turn, names), (place, setup) in itertools.product(enumerate(pairs), enumerate(SETUPS)):
        quick = place == turn % 2 and not everything
        marks = () if quick else pytest.mark.slow
        yield pytest.param(names, SETUPS[setup], id="+".join([*names, setup]), marks=marks)


@pytest.mark.parametrize(("names", "setup"), [*cases(everything=False)])
def test_the_right_configuration_wins(names, setup, scripted):
    """A feature brings the trial that would win if that feature were forgotten."""
    sign, folds = -1 if "mode" in names else 1, range(1 + ("repeat" in names))
    pool = [SPIKED, STEADY, OVERFITTING]
    pool += [FICKLE] * ("repeat" in names) + [HEAVY] * ("constraints" in names)

    def trained(config):
        spike = (config["x"] == SPIKED) * (STEPS == 5)
        return Row(config, sign * (truth(config["x"], config.get("fold", 0), STEPS) - 0.7 * spike))

    knows = scripted(lambda config, share: truth(config["x"], 0, len(STEPS) * share))
    space = Space({"x": tune.choice(pool)})
    state = Backend([], setup, names, space=space, train=trained, model=knows).state

    steps = STEPS if setup.checkpoint_every and "score" not in names else STEPS[-1:]
    reached = {(t.config["x"], t.config.get("fold", 0)): t.step for t in state.trials}
    worths = []
    for x in set(pool) - {HEAVY}:
        ends = [reached.get((x, fold), 0) for fold in folds]
        if min(ends) >= (len(STEPS) if "repeat" in names else steps[0]):
            shown = steps[(steps <= ends[0]) & ((steps != 5) | (x != SPIKED))]
            worths.append((np.mean([truth(x, fold, shown).min() for fold in folds]), x))
    worths.sort()
    if setup.workers == 3:  # this budget pays for everything
        assert worths[0][1] == (
            OVERFITTING if len(steps) > 1 else FICKLE if FICKLE in pool else STEADY
        )
    front = [(w, x) for w, x in worths if not any(v < w and y < x for v, y in worths)]
    front = front[: None if "objectives" in names else 1]
    assert [point.config for point in state.front] == [{"x": x} for _, x in front]
    for point, (worth, _) in zip(state.front, front, strict=True):
        trial = state.trials[point.trial]
        assert sign * point.value == pytest.approx(worth)
        assert point.step in steps and not trial.discarded[point.step - 1]
    winner = state.winner
    assert state.scoreboard.ranking[0][:3] == (winner.trial, winner.config, winner.value)
    assert State.from_events(state.events).front == state.front


def noisy(config, sign=1):
    luck = np.random.default_rng([int(config["x"] * 1e6), config.get("fold", 0)])
    curve = 1 - config["x"] + (STEPS - 6) ** 2 / 36 + luck.normal(0, 0.02, len(STEPS))
    return Row(config, sign * curve)


@pytest.mark.parametrize(("names", "setup"), [*cases(everything=True)])
def test_with_the_network_the_best_that_was_found_wins(names, setup, tmp_path):
    space, sign = Space({"x": tune.uniform(0, 1)}), -1 if "mode" in names else 1
    state = Backend([], setup, names, space=space, train=lambda c: noisy(c, sign), samples=40).state
    assert state.front and state.spent == (setup.budget or state.spent)
    for point in state.front:
        trial = state.trials[point.trial]
        assert point.step == len(STEPS) or point.step in trial.checkpoints
        assert not trial.discarded[point.step - 1]
        assert point.config["x"] <= 0.8 or "constraints" not in names
    finished = [trial.sample["x"] for trial in state.trials if trial.fate == "finished"]
    rivals = [x for x in finished if finished.count(x) > ("repeat" in names)]
    best = max(x for x in rivals if x <= 0.8 or "constraints" not in names)
    assert state.winner.config["x"] > best - 0.06
    assert write_report(state, tmp_path / "page.html")["winner"]["value"] == state.winner.value
