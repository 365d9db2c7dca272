"""Runs a search on workers: it keeps their slots and the samples on hand, and chooses no trial.

Ray Tune and the simulated clock are its two back ends. Each calls `next_trial` while it has a
worker free, and `report` with everything that a worker says.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

import numpy as np

from dabo._history.events import Fate, Requested
from dabo._scheduling.budget import Budget, has_reached_goal
from dabo._scheduling.endings import futility
from dabo._scheduling.late_metrics import LateMetrics
from dabo._scheduling.pausing import PauseGuard, Result, Saving
from dabo._scheduling.search import Search
from dabo.errors import warn

Answer = Literal["continue", "pause", "stop"]
_BUDGET_SPENT = "the budget was spent"
_ENDLESS = 10**9
LARGEST_POOL = 2000
"""Unstarted samples kept on hand, of a finite number."""
_ENDLESS_POOL, _SAMPLES_PER_START = (256, 1000), 12
"""Of endless samples: the fewest and the most, and between them so many for each started trial."""
_FIRST_SUGGESTIONS = 4
"""From a searcher that learns. Each trial that ends adds one."""
_DRAWN_WHEN_STALLED = 8


class Timing(NamedTuple):
    """Measured by the back end. `Study` describes each."""

    seconds_left: float | None = None
    switch_seconds: float = 0.0
    report_seconds: float = 0.0


class Backend(Protocol):
    samples: int | None
    """How many configurations it may supply in all. None is endless."""
    adaptive: bool
    """Whether its samples come from a searcher that learns from ended trials."""
    saving: Saving

    @property
    def exhausted(self) -> bool:
        """Whether it can make no more trials."""
        ...

    @property
    def waiting(self) -> bool:
        """Whether its searcher has more samples, but none until it hears of the earlier ones."""
        ...

    def timing(self) -> Timing: ...

    def has_room(self, running: Sequence[int]) -> bool: ...

    def draw(self) -> bool:
        """Add one more sample to the search, if there is one."""
        ...

    def create(self, trial: int) -> None:
        """Learn of a trial that the search has proposed."""
        ...


class Driver:
    def __init__(self, search: Search, backend: Backend, *, pause: bool) -> None:
        self.running: list[int] = []
        """Trials that hold a slot. It is free the moment one is told to pause or stop."""
        self.pausing = PauseGuard(search, backend.saving, pause)
        self._search, self._state, self._backend = search, search.state, backend
        self._reached: dict[int, int] = {}
        """Where each trial is now, which after a rollback is short of where it has been."""
        self._deferred: dict[int, int | None] = {}
        """The step at which a trial's review was put off; None once a checkpoint has gone by."""
        self._uncharged: defaultdict[int, float] = defaultdict(float)
        """The running time of results that brought no new value. The next that does has it."""
        self._late, search.has_late_reports = LateMetrics(search), True
        self._overtime: set[int] = set()
        """Finished trials that were let go on to one more report, for a constrained metric."""
        search.configure(samples=backend.samples)

    @property
    def complete(self) -> bool:
        return self._state.settings.complete

    @property
    def budget_spent(self) -> bool:
        return self._state.budget_spent

    @property
    def _can_afford_more(self) -> bool:
        """Whether any budget is left beside what the jobs that are out will take."""
        return Budget(self._state).unassigned > 0

    @property
    def _expects_samples(self) -> bool:
        return self._backend.waiting and self._can_afford_more and self._shortfall(stalled=True) > 0

    def next_trial(self) -> int | None:
        """The trial to give a worker now. With none to give and none running, the run ends."""
        if self.complete:
            return None
        trial, failing = None, futility(self._state)
        if not failing:
            self._draw(self._shortfall(stalled=False))
            if self._backend.has_room(self.running):
                trial = self._choose()
        if trial is not None:
            self.running.append(trial)
            self.pausing.got_job(trial)
        elif not self.running and (failing or not self._expects_samples):
            self.conclude(failing)
        return trial

    def report(self, trial: int, result: Result) -> Answer:
        result = self.pausing.paired(trial, result)
        self.take_in(trial, result)
        answer = self._answer(trial, result)
        if answer == "pause":
            self.pausing.paused(trial)
        if answer != "continue":
            self._release(trial)
        return answer

    def take_in(self, trial: int, result: Result) -> None:
        """Log a result that needs no answer."""
        self.pausing.observe(trial, result)
        self._uncharged[trial] += result.running or 0
        step = result.step
        if self._state.settings.restarts and self._state.settings.time_attr == "training_iteration":
            step = result.since_start or step  # the count keeps rising when a trial starts over
        if result.value is None or trial in self._overtime:
            self._late.hear(trial, step, result.scalars)
        if trial in self._overtime:
            return
        if step is None:
            self._reached.pop(trial, None)
            return
        self._reached[trial] = step
        if result.value is not None:
            scalars = self._late.added_to(trial, result.scalars)
            is_new = step > self._state.trials[trial].step
            running = self._uncharged.pop(trial) if is_new else 0
            details = {"running": running or None, "gpus": result.gpus, "result": scalars}
            self._search.tell(trial, step, result.value, result.seconds, **details)
        if result.checkpoint:
            self._search.checkpoint(trial, step, result.checkpoint)
        self._search.settle(trial, step)

    def saved(self, trial: int, checkpoint: str) -> None:
        """Log a checkpoint that was saved after the trial's latest result."""
        if trial in self._reached:
            self._search.checkpoint(trial, self._reached[trial], checkpoint)

    def finish(self, trial: int) -> None:
        self._late.flush(trial)
        self._search.finish(trial)
        self._release(trial)

    def end(
        self, trial: int, fate: Fate, reason: str, *, final: bool, from_outside: bool = False
    ) -> None:
        """End a trial that the search has not decided to end. See `Search.end`."""
        self._search.end(trial, fate, reason, final=final, from_outside=from_outside)
        self._release(trial)

    def conclude(self, reason: str | None = None) -> None:
        """End the run. More budget can take up the trials that this ends."""
        reason, settings = reason or self._why_over(), self._state.settings
        # A budget in steps of one has drawn its warning at the start.
        foreseen = settings.budget is not None and self.budget_spent and self._state.stride == 1
        if (unstarted := len(Budget(self._state).promised)) and not (foreseen or settings.complete):
            warn(f"{unstarted:,} grid cells or other trials that must start never ran: {reason}")
        for trial in np.flatnonzero(self._state.having("new", "running", "paused")).tolist():
            self.end(trial, "killed", reason, final=False)
        self._search.configure(complete=True)
        self.pausing.warn_if_stop_only()

    def _answer(self, index: int, result: Result) -> Answer:
        trial, guard = self._state.trials[index], self.pausing
        if trial.fate == "finished" and index not in self._overtime and self._lacks_metric(index):
            self._overtime.add(index)
            return "continue"
        if trial.fate:
            return "stop"
        if self.budget_spent:
            self._search.end(index, "killed", _BUDGET_SPENT, final=not guard.can_save(result))
            return "stop" if trial.final else "pause"
        if result.checkpoint is not None and self._deferred.get(index) == trial.step:
            # It came in a report of its own. If a value is still to follow, a pause would lose it.
            self._deferred[index] = None
            if result.step == trial.step:
                self._search.give_back(index, failed=False)
        if trial.status != "paused":
            return "continue"
        affordable = self._can_afford_more
        in_vain = self._deferred.get(index, 0) is None and result.checkpoint is None
        if affordable and not in_vain and guard.should_wait(index, result):
            self._search.claim(index)
            self._deferred[index] = trial.step
            return "continue"
        self._deferred.pop(index, None)
        # With the rest of the budget handed out, the choice is only between a pause and a kill.
        can_pause = guard.can_pause(index, result) or (guard.can_save(result) and not affordable)
        self._note_timing()
        action = self._search.review(index, can_pause).action
        if action == "continue":
            guard.got_job(index)
            return "continue"
        return "pause" if action == "pause" else "stop"

    def _lacks_metric(self, index: int) -> bool:
        """Whether a function may yet report one: many measure latency once they have trained."""
        known = self._state.trials[index].metrics
        return bool(self._state.tracked - known.keys()) and self._backend.saving == "with reports"

    def _release(self, index: int) -> None:
        trial = self._state.trials[index]
        if index in self.running:
            self.running.remove(index)
            self._search.check_reported(trial)
        if trial.fate == "finished":
            self.pausing.warn_if_stop_only()

    def _choose(self) -> int | None:
        search, state = self._search, self._state
        self._note_timing()
        while True:
            self._count_undrawn()
            known = len(state.trials)
            trial = search.ask()
            if trial == known:
                self._backend.create(known)
                self._count_undrawn()
            if trial is not None:
                return trial
            wanted = min(self._shortfall(stalled=True), _DRAWN_WHEN_STALLED)
            if not self._can_afford_more or not (self._draw(wanted) or self._request_awaited()):
                return None

    def _note_timing(self) -> None:
        measured = self._backend.timing()._asdict().items()
        # Rounded, so that most decisions have nothing new to log.
        self._search.configure(**{name: each and float(f"{each:.3g}") for name, each in measured})

    def _count_undrawn(self) -> None:
        """Tell the search how many more trials it can count on."""
        samples, space = self._backend.samples, self._search.candidates.space
        made = self._state.configurations - self._state.space_set_at.configurations
        left = min(
            samples - made if samples else _ENDLESS, self._search.candidates.untried_in_space
        )
        exhausted = space is None and self._backend.exhausted
        self._search.configure(undrawn=0 if exhausted else max(0, int(left)))

    def _request_awaited(self) -> bool:
        """Ask for a sample that the search does not want, but that holds up a searcher's next."""
        new = np.flatnonzero(self._state.having("new")).tolist()
        if not new or not self._expects_samples:
            return False
        self._search.configure(unwanted=self._state.settings.unwanted + 1)
        self._search.log(Requested(new[0]))
        return True

    def _draw(self, count: int) -> bool:
        drawn = 0
        while drawn < count and self._backend.draw():
            drawn += 1
        return drawn > 0

    def _shortfall(self, *, stalled: bool) -> int:
        """How many samples to draw. `stalled`: the search wants none of those on hand."""
        state, backend = self._state, self._backend
        if self._search.candidates.space is not None or backend.exhausted:
            return 0
        unstarted, size = int(state.having("new").sum()), LARGEST_POOL
        if backend.samples is None:
            # The best samples start first, so a pool of fixed size would soon hold only rejects.
            wanted = _SAMPLES_PER_START * (state.configurations - unstarted)
            size = int(np.clip(wanted, *_ENDLESS_POOL))
        if backend.adaptive and not stalled:
            # A searcher learns only from trials that have ended, so it is asked little at first.
            ended = sum(bool(trial.fate and trial.reports) for trial in state.trials)
            size = min(size, _FIRST_SUGGESTIONS + ended)
        missing = size - unstarted - state.settings.unwanted * (backend.samples is None)
        # Each refill costs Tune a snapshot, so a large pool is topped up in batches.
        return missing if missing > 0 and (backend.adaptive or missing >= size // 8) else 0

    def _why_over(self) -> str:
        if self.budget_spent:
            return _BUDGET_SPENT
        if has_reached_goal(self._state):
            return "the goal was reached"
        if self._backend.timing().seconds_left == 0:
            return "the time budget ran out"
        return "the run ended: no trial that was left was likely enough to win"
