"""Drives `Study`, the scheduler's decision engine, on a table."""

import math
from typing import Any

from dabo.benchmarks.table import Table
from dabo.study import Study


class StudyTuner:
    """`options` go to `Study`. With `pause=False` a trial is only continued or stopped."""

    def __init__(
        self, table: Table, seed: int, budget: int | None, *, pause: bool = True, **options: Any
    ) -> None:
        terms: dict[str, Any] = {"max_t": table.max_t, "budget": budget, "seed": seed} | options
        self.study = Study(mode=table.mode, candidates=table.configs, **terms)
        self._table = table
        self._pause = pause
        self._stops: dict[int, int | None] = {}

    def next_row(self) -> int | None:
        job = self.study.ask()
        if job is None:
            return None
        self._stops[job.trial] = job.stop
        return job.trial

    def report(self, row: int, step: int, value: float, last: bool) -> bool:
        self.study.tell(row, step, value, seconds=self._table.rows[row].seconds_of(step))
        if last:
            if math.isfinite(value):
                self.study.finish(row)
            return False
        if step != self._stops[row]:
            return True
        if self._pause:
            return False
        decision = self.study.review(row, can_pause=False)
        self._stops[row] = decision.stop
        return decision.action == "continue"
