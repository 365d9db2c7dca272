"""Whether trials win as often as their chance to win says, in the scheduler's own searches."""

import warnings
from typing import Any

import numpy as np

from dabo.benchmarks.bench import Bench
from dabo.benchmarks.data.table import Table
from dabo.benchmarks.figures import Figures
from dabo.benchmarks.replay.backend import SimulatedBackend
from dabo.benchmarks.replay.methods import Method, drawn
from dabo.benchmarks.replay.runner import in_parallel
from dabo.benchmarks.replay.scores import Estimate, ratio
from dabo.benchmarks.replay.simulation import Setup, Trace, simulate
from dabo.benchmarks.sections.everyday import budgeted, stop_only
from dabo.benchmarks.sections.open_space import real_families
from dabo.policy import Policy
from dabo.report.gain import standings_of

SETUPS = {"With checkpoints": budgeted, "Unchanged": stop_only}
BANDS = {"0.1% to 1%": (0.001, 0.01), "1% to 10%": (0.01, 0.1), "10% to 60%": (0.1, 0.6)}
LOOKS = 10
"""In a search, at equal shares of its budget."""


class Watched:
    """Notes every assessed trial's chance to win, and what its recorded run went on to do."""

    def __init__(self, pool: Table, method: Method, seed: int, setup: Setup) -> None:
        backend = method.start(pool, seed, setup)
        assert isinstance(backend, SimulatedBackend) and setup.budget
        self.backend, self.next_row = backend, backend.next_row
        self._model, self._every = method.options.get("model"), max(1, setup.budget // LOOKS)
        self.noted: list[tuple[bool, float, bool]] = []
        """Whether it had started, its chance, and whether it won."""

    def report(self, row: int, step: int, value: float, last: bool) -> bool:
        goes_on, state = self.backend.report(row, step, value, last), self.backend.state
        if state.spent % self._every == self._every // 2 and state.front:
            self._look()
        return goes_on

    def _look(self) -> None:
        state = self.backend.state
        if (standings := standings_of(state, self._model)) is None:
            return
        threshold = standings.assessment.improvement.threshold(Policy().least_gain)
        assert threshold is not None
        real = standings.assessment.trials < len(state.trials)  # a used-up pool gets stand-ins
        for row in np.flatnonzero(real & (standings.to_go > 0)).tolist():
            trial, step = standings.assessment.trials[row], standings.steps[row]
            ahead = self.backend.row_of(trial).curve[step:]
            counted = state.sign * (ahead[-1:] if state.ends_only else ahead)
            if len(ahead):
                won = bool((counted < state.sign * threshold).any())
                self.noted.append((step > 0, standings.win_chances[row], won))


def watched(table: Table, method: Method, seed: int, setup: Setup) -> tuple[Trace, np.ndarray]:
    """The replay, and [notes, 3] as `Watched` has them."""
    pool, seed = drawn(table, seed, setup)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "DABO: ")
        tuner = Watched(pool, method, seed, setup)
        return simulate(pool, tuner, setup), np.reshape(tuner.noted, (-1, 3))


def measure(bench: Bench) -> Figures:
    calls = {
        (title, name, index): (table, bench.dabo, index // len(tables), setup(table))
        for title, setup in SETUPS.items()
        for name, tables in real_families(bench).items()
        for index in range(bench.replays)
        for table in [tables[index % len(tables)]]
    }
    found = dict(in_parallel(watched, calls, bench.runner.jobs, "Replaying"))
    notes = {title: [found[key][1] for key in calls if key[0] == title] for title in SETUPS}
    return {"chances": rows_of(notes)}


def rows_of(notes: dict[str, list[np.ndarray]]) -> list[dict[str, Any]]:
    return [
        {"Trainable": title, "Trials": kind}
        | {band: _won_over_expected(searches, started, *ends) for band, ends in BANDS.items()}
        for title, searches in notes.items()
        for started, kind in enumerate(("Untried", "Started"))
    ]


def _won_over_expected(
    searches: list[np.ndarray], started: int, low: float, high: float
) -> Estimate:
    """The notes of one search depend on each other, so the error is taken over searches."""
    chosen = (s[(s[:, 0] == started) & (low <= s[:, 1]) & (s[:, 1] < high)] for s in searches)
    _, expected, won = np.array([each.sum(0) for each in chosen]).T
    mean = ratio(won.sum(), expected.sum())
    return Estimate(mean, ratio(float(np.linalg.norm(won - mean * expected)), expected.sum()))
