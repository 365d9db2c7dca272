"""Asynchronous workers on a simulated clock, paying one step for each value they see."""

import heapq
import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from dabo.benchmarks.data.table import Row, Table
from dabo.errors import DaboError

BUDGET = 1000
MAX_WORKERS = 64


@dataclass(frozen=True)
class Setup:
    """The terms of a replay."""

    budget: int | None = BUDGET
    """Steps over all workers. With None, a method runs until it stops by itself."""
    workers: int = 1
    pool: int | None = None
    """Replay a random pool of this many rows, drawn by seed, in place of the whole table."""
    until_best: bool = False
    """End as soon as the table's best value has been seen."""
    switch_seconds: float = 0.0
    """What it takes to give a trial a worker, at its start and at each resume."""
    checkpoint_every: int = 1
    """Steps from one checkpoint to the next, or 0 for none. A trial can pause only at one."""
    ends_only: bool = False
    """Only finished trials count, by their last value."""

    def saves_at(self, step: int) -> bool:
        return self.checkpoint_every > 0 and step % self.checkpoint_every == 0

    def __post_init__(self) -> None:
        if not 1 <= self.workers <= MAX_WORKERS:
            raise DaboError(f"workers must be from 1 to {MAX_WORKERS}, not {self.workers}")
        for name, value in (("budget", self.budget), ("pool", self.pool)):
            if value is not None and value < 1:
                raise DaboError(f"{name} must be at least 1, not {value}")
        for name in ("switch_seconds", "checkpoint_every"):
            if not 0 <= getattr(self, name) < math.inf:
                raise DaboError(f"{name} must be 0 or more, not {getattr(self, name)}")


def unchanged(setup: Setup) -> Setup:
    """With the trainable that most users of ASHA have: it saves nothing, so only its end counts."""
    return replace(setup, checkpoint_every=0, ends_only=True)


class Tuner(Protocol):
    """What a method must do to be replayed."""

    def next_row(self) -> int | None:
        """The row that a free worker starts or resumes; None leaves it idle for now."""

    def report(self, row: int, step: int, value: float, last: bool) -> bool:
        """Take one value, and say whether the worker goes on. `last` means the run has ended."""


@dataclass(frozen=True, eq=False)
class Trace:
    """What a replay did, with one entry for each step, in the order the values arrived."""

    rows: np.ndarray
    regret: np.ndarray
    clock: np.ndarray
    """Simulated seconds at which each value arrived."""
    thinking: float
    """CPU seconds spent deciding. They are not charged to the clock."""

    def regret_over(self, steps: int) -> np.ndarray:
        """Regret after 1 to `steps` steps. A method that stopped early keeps its result."""
        return np.append(1.0, self.regret)[np.minimum(np.arange(1, steps + 1), len(self.regret))]


class Step(NamedTuple):
    row: int
    value: float
    clock: float
    last: bool

    def result(self, ends_only: bool) -> float:
        """Its value if that counts, and else NaN."""
        return self.value if self.last or not ends_only else math.nan


def play(rows: Sequence[Row], tuner: Tuner, setup: Setup) -> Iterator[Step]:
    """Run `tuner` until the budget is spent or it has nothing left to run. It may add `rows`."""
    progress: Counter[int] = Counter()
    running: list[tuple[float, int]] = []
    now, spent = 0.0, 0

    def affordable() -> bool:
        return setup.budget is None or spent + len(running) < setup.budget

    def launch(row: int, delay: float) -> None:
        heapq.heappush(running, (now + delay + rows[row].seconds_of(progress[row] + 1), row))

    while True:
        while len(running) < setup.workers and affordable():
            if (row := tuner.next_row()) is None:
                break
            if progress[row] == len(rows[row].curve) or any(row == other for _, other in running):
                raise RuntimeError(f"the tuner chose row {row}, which has ended or is running")
            if progress[row] and not setup.saves_at(progress[row]):
                raise RuntimeError(f"the tuner resumed row {row} where it has no checkpoint")
            launch(row, setup.switch_seconds)
        if not running:
            return
        now, row = heapq.heappop(running)
        value = float(rows[row].curve[progress[row]])
        progress[row] += 1
        spent += 1
        last = progress[row] == len(rows[row].curve)
        yield Step(row, value, now, last)
        if tuner.report(row, progress[row], value, last) and not last and affordable():
            launch(row, 0.0)


def simulate(table: Table, tuner: Tuner, setup: Setup) -> Trace:
    table = replace(table, ends_only=True) if setup.ends_only else table
    steps, best = [], table.best_losses.min()
    began = time.process_time()
    for step in play(table.rows, tuner, setup):
        steps.append((step.row, value := step.result(setup.ends_only), step.clock))
        if setup.until_best and table.sign * value == best:
            break
    rows, values, clock = np.array(steps, dtype=float).reshape(-1, 3).T
    return Trace(rows.astype(int), table.regret(values), clock, time.process_time() - began)
