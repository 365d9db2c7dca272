"""Asynchronous workers on a simulated clock, paying one step for each value they see."""

import heapq
import time
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dabo.benchmarks.table import Table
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

    def __post_init__(self) -> None:
        if not 1 <= self.workers <= MAX_WORKERS:
            raise DaboError(f"workers must be from 1 to {MAX_WORKERS}, not {self.workers}")
        for name, value in (("budget", self.budget), ("pool", self.pool)):
            if value is not None and value < 1:
                raise DaboError(f"{name} must be at least 1, not {value}")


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

    def regret_at(self, times: np.ndarray) -> np.ndarray:
        return np.append(1.0, self.regret)[np.searchsorted(self.clock, times, side="right")]


def simulate(table: Table, tuner: Tuner, setup: Setup) -> Trace:
    """Run `tuner` until the budget is spent, or it has nothing left to run."""
    progress = [0] * len(table.rows)
    running: list[tuple[float, int]] = []
    rows: list[int] = []
    values: list[float] = []
    clock: list[float] = []
    now = 0.0
    best = table.best_losses.min()

    def affordable() -> bool:
        return setup.budget is None or len(rows) + len(running) < setup.budget

    def launch(row: int) -> None:
        run = table.rows[row]
        if progress[row] == len(run.curve) or any(row == other for _, other in running):
            raise RuntimeError(f"the tuner chose row {row}, which has ended or is running")
        heapq.heappush(running, (now + run.seconds_of(progress[row] + 1), row))

    began = time.process_time()
    while True:
        while len(running) < setup.workers and affordable():
            if (chosen := tuner.next_row()) is None:
                break
            launch(chosen)
        if not running:
            break
        now, row = heapq.heappop(running)
        curve = table.rows[row].curve
        rows.append(row)
        values.append(float(curve[progress[row]]))
        clock.append(now)
        progress[row] += 1
        if setup.until_best and table.sign * values[-1] == best:
            break
        last = progress[row] == len(curve)
        if tuner.report(row, progress[row], values[-1], last) and not last and affordable():
            launch(row)
    thinking = time.process_time() - began
    return Trace(np.array(rows, dtype=int), table.regret(values), np.array(clock), thinking)
