"""Decides which trials have workers: fills free slots, ends idle trials, and ends the run."""

import time
from collections import Counter
from typing import Any

from ray.tune.experiment import Trial

from dabo.schedulers.tune.ledger import Ledger
from dabo.schedulers.tune.pool import Pool
from dabo.schedulers.tune.ray_internals import Controller
from dabo.schedulers.tune.slots import Slots
from dabo.schedulers.tune.stopwatch import Stopwatch

BUDGET_SPENT = "the budget was spent"
_SNAPSHOT_SHARE = 0.02
_DRAWN_AT_A_STALL = 8
_MOST_FAILURES = 30


class Dispatcher:
    def __init__(
        self, tune: Controller, ledger: Ledger, pool: Pool, slots: Slots, stopwatch: Stopwatch
    ) -> None:
        self._tune, self._ledger, self._pool = tune, ledger, pool
        self._slots, self._stopwatch = slots, stopwatch
        self._busy: dict[int, Trial] = {}
        """Trials that count as holding a slot. One that is saving for a pause does not."""
        self._leaving: set[int] = set()
        self._over: set[int] = set()
        self._has_news = True
        self._has_released = False
        self._silent_ends: Counter[int] = Counter()
        """Trials that ended with no report, by the steps spent at the time."""
        self._snapshot_owed = False
        self._next_snapshot = 0.0

    def release(self, index: int) -> None:
        """Free the trial's slot at once, so that its successor can take over its actor."""
        if self._busy.pop(index, None) is not None:
            self._leaving.add(index)
            self._has_released = True
        self._has_news = True

    def news(self) -> None:
        self._has_news = True

    def ended(self, index: int) -> None:
        self.release(index)
        self._over.add(index)
        trial = self._ledger.record.trials[index]
        if trial.starts and not trial.reports:
            self._silent_ends[self._ledger.study.spent] += 1

    def turn(self) -> None:
        if self._slots.refresh() or self._has_news:
            self._has_news = False
            self._fill()
        for index, trial in self._busy.items():
            if self._tune.is_idle(trial):  # newly chosen, done saving, or due for a retry
                self._start(index, trial)
        self._tune.find_workers(self._pool.trials[index] for index in self._leaving)
        self._snapshot_new_trials()

    def notice_failures(self) -> None:
        """No hook tells of every failure: a refused actor reuse, for one, has none."""
        for index in [*self._busy, *self._leaving]:
            trial = self._pool.trials[index]
            if trial.status == Trial.ERROR:
                self._ledger.end(index, "failed", failure_reason(trial), final=False)
                self.release(index)
            elif index in self._leaving and self._tune.is_idle(trial):
                self._tune.park(trial)
            elif trial.status != Trial.TERMINATED:
                continue
            self._leaving.discard(index)

    def _fill(self) -> None:
        if self._ledger.record.settings["complete"]:
            return
        silent_in_a_row = self._silent_ends[self._ledger.study.spent]
        if self._pool.samples is None and silent_in_a_row >= _MOST_FAILURES:
            # Failures cost no budget, so with endless samples nothing else would end the run.
            if not self._busy:
                self.conclude(f"{_MOST_FAILURES} trials in a row ended before their first report")
            return
        self._draw(self._pool.shortfall(stalled=False))
        while self._has_room():
            if not self._start_next() and not self._draw_more():
                break
        if not self._busy:
            self.conclude(self._why_over())

    def _has_room(self) -> bool:
        busy = [trial.placement_group_factory for trial in self._busy.values()]
        return self._slots.has_room(busy, self._pool.shapes)

    def _start_next(self) -> bool:
        ledger, pool = self._ledger, self._pool
        if pool.searcher:
            ledger.study.proposing = not self._tune.search_alg.is_finished()
        job = ledger.ask()
        if job is not None and job.trial not in pool.trials and pool.searcher:
            pool.searcher.proposal = job.config
            self._draw(1)
        ledger.collect()
        index = job.trial if job else self._unfinished_leader()
        if index is None:
            return False
        self._busy[index] = pool.trials[index]
        self._leaving.discard(index)
        pool.unstarted.discard(index)
        self._draw(pool.shortfall(stalled=False))
        return True

    def _unfinished_leader(self) -> int | None:
        """After a warm start the study's leader may be an earlier trial, but ours must finish."""
        ledger = self._ledger
        if not ledger.settings.warm_start or self._busy or ledger.budget_spent:
            return None
        index = ledger.best[1] if ledger.best else min(self._pool.unstarted, default=None)
        if index is None or ledger.record.trials[index].fate:
            return None
        ledger.claim(index, ledger.study.max_t)
        return index

    def _draw_more(self) -> bool:
        wanted = min(self._pool.shortfall(stalled=True), _DRAWN_AT_A_STALL)
        return self._ledger.can_afford_more and self._draw(wanted)

    def _draw(self, count: int) -> bool:
        drawn = 0
        while drawn < count and (trial := self._tune.draw()) is not None:
            self._pool.index(trial)
            drawn += 1
        self._snapshot_owed |= drawn > 0
        return drawn > 0

    def _start(self, index: int, trial: Trial) -> None:
        self._ledger.started(index)
        self._stopwatch.start(index, typical=self._has_released or not self._tune.reuses_actors)
        self._tune.start(trial)

    def _why_over(self) -> str:
        if self._ledger.budget_spent:
            return BUDGET_SPENT
        if self._tune.seconds_left == 0:
            return "the time budget ran out"
        return "the run ended: no trial that was left had a real chance to win"

    @property
    def tune_is_finished(self) -> bool:
        return self._tune.finished

    def stopped_by_tune(self) -> None:
        """Close the books after a time budget, a stopper or `fail_fast`, which call no hook."""
        self.notice_failures()
        timed_out = self._tune.seconds_left == 0
        self.conclude(self._why_over() if timed_out else "Tune stopped the whole experiment")
        for trial in self._pool.trials.values():
            if trial.status == Trial.TERMINATED:
                self._tune.close_logs(trial)

    def conclude(self, reason: str) -> None:
        self._tune.search_alg.set_finished()
        for index in self._pool.trials:
            self._ledger.shelve(index, reason)
        self._ledger.note(complete=True)

    def retire(self) -> None:
        for index in list(self._over):
            trial = self._pool.trials[index]
            if self._tune.is_idle(trial):
                self._tune.retire(trial)
            if trial.is_finished():
                self._over.remove(index)

    def _snapshot_new_trials(self) -> None:
        """A restore brings back only the trials in Tune's last snapshot."""
        began = time.monotonic()
        if self._snapshot_owed and began >= self._next_snapshot:
            self._ledger.flush()
            self._tune.snapshot()
            self._snapshot_owed = False
            self._next_snapshot = began + (time.monotonic() - began) / _SNAPSHOT_SHARE


class FirstComeDispatcher:
    """For a Ray whose internals have changed: Tune starts trials in order, and none is paused."""

    def __init__(self, controller: Any, ledger: Ledger, pool: Pool) -> None:
        self._controller, self._ledger, self._pool = controller, ledger, pool

    def release(self, index: int) -> None:
        """Tune frees the slot itself."""

    def news(self) -> None:
        """Nothing here depends on the study's forecasts."""

    def retire(self) -> None:
        """`ended` has done so."""

    def ended(self, index: int) -> None:
        if self._pool.trials[index].status == Trial.PENDING:
            self._controller.stop_trial(self._pool.trials[index])

    def notice_failures(self) -> None:
        for trial in self._controller.get_live_trials():
            index = self._pool.index(trial)
            if trial.status == Trial.ERROR:
                self._ledger.end(index, "failed", failure_reason(trial), final=False)

    def turn(self) -> None:
        if self._ledger.budget_spent:
            self._controller.search_alg.set_finished()
        trials = self._pool.trials
        running = any(t.status == Trial.RUNNING and not self._fate(i) for i, t in trials.items())
        if self._ledger.budget_spent and not running:
            self.conclude(BUDGET_SPENT)
        elif self._controller.search_alg.is_finished() and all(map(self._fate, trials)):
            self.conclude("")

    def _fate(self, index: int) -> str | None:
        return self._ledger.record.trials[index].fate

    def conclude(self, reason: str) -> None:
        for index in self._pool.trials:
            self._ledger.shelve(index, reason)
        self._ledger.note(complete=True)


def failure_reason(trial: Trial) -> str:
    return f"it raised an error or lost its worker: see error.txt in {trial.relative_logdir}"
