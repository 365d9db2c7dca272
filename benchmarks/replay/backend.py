"""DABO on the simulated clock: the back end that stands in for Ray Tune under the same driver."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dabo._history.events import Config, Remembered, Started
from dabo._history.state import State
from dabo._scheduling.driver import LARGEST_POOL, Driver, Timing
from dabo._scheduling.pausing import Result, Saving
from dabo._scheduling.search import Search
from dabo._space.space import Space
from dabo.benchmarks.data.table import Row
from dabo.benchmarks.replay.simulation import Setup


class SimulatedBackend:
    """Each row is a sample of a function trainable that reports its metric and nothing else.

    Given a `space`, up to `samples` trials are proposed from it, and `train` makes the row of each.
    `metrics` gives a trial's other metrics at a step. `options` are the search's settings.
    """

    adaptive = waiting = False
    saving: Saving = "with reports"

    def __init__(
        self,
        rows: Sequence[Row],
        setup: Setup,
        *,
        space: Space | None = None,
        train: Callable[[Config], Row] | None = None,
        samples: int | None = None,
        metrics: Callable[[Config, int], dict[str, float]] = lambda config, step: {},
        baseline: Config | None = None,
        earlier: Sequence[Remembered] = (),
        pause: bool = True,
        start_all: bool = False,
        **options: Any,
    ) -> None:
        self.rows, self.state = list(rows), State()
        self.samples = samples if space else len(rows)
        self._metrics = metrics
        self._setup, self._train, self._start_all = setup, train, start_all
        options = {"budget": setup.budget, "score": "saved", "discounts_luck": True} | options
        self._search = Search(self.state, space, **options)
        self._search.remember(earlier)
        self._driver = Driver(self._search, self, pause=pause)
        self._order = list(range(len(rows)))
        """Each trial's row. Of more samples than are kept on hand, the first are a random part."""
        if len(rows) > LARGEST_POOL:
            np.random.default_rng(self.state.settings.seed).shuffle(self._order)
        self._on_workers: dict[int, tuple[int, int]] = {}
        """By row: its trial, and the step at which it was given its worker."""
        if baseline is not None and space:
            self.create(self._search.add_baseline(baseline))
        elif baseline is not None:  # it is one of the rows
            while self.draw():
                pass
            self._search.add_baseline(baseline)

    @property
    def exhausted(self) -> bool:
        return len(self.state.trials) == self.samples

    def row_of(self, trial: int) -> Row:
        return self.rows[self._order[trial]]

    def timing(self) -> Timing:
        return Timing(switch_seconds=self._setup.switch_seconds)

    def has_room(self, running: Sequence[int]) -> bool:
        return len(running) < self._setup.workers

    def draw(self) -> bool:
        if self.exhausted:
            return False
        self._search.add(self.row_of(len(self.state.trials)).config, required=self._start_all)
        return True

    def create(self, trial: int) -> None:
        assert self._train
        self._order.append(len(self.rows))
        self.rows.append(self._train(self.state.trials[trial].config))

    def next_row(self) -> int | None:
        while (trial := self._driver.next_trial()) is not None:
            self._search.log(Started(trial))
            row, step = self._order[trial], self.state.trials[trial].step
            if step < len(self.rows[row].curve):
                self._on_workers[row] = (trial, step)
                return row
            self._driver.finish(trial)  # paused at its last report, it returns once resumed
        return None

    def report(self, row: int, step: int, value: float, last: bool) -> bool:
        trial, began = self._on_workers[row]
        checkpoint = f"checkpoint_{step}" if self._setup.saves_at(step) else None
        seconds = self.rows[row].seconds_of(step)
        others = self._metrics(self.rows[row].config, step)
        result = Result(step, value, seconds, checkpoint, step - began, others)
        goes_on = self._driver.report(trial, result) == "continue"
        if goes_on and last:
            self._driver.finish(trial)
        if self._setup.budget and self._driver.budget_spent:  # the clock asks for no further row
            self._driver.conclude()
        return goes_on
