"""A search's one state: its log of events, and what is folded from them."""

import math
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from dabo._history import events
from dabo._history.constraints import Constraint, parse_constraints
from dabo._history.events import Config
from dabo._history.settings import SearchSettings
from dabo._history.trial import Report, Status, Trial
from dabo._history.warping import Warping
from dabo._text import amount
from dabo.decisions import Decision
from dabo.errors import DaboError

_CODES = {status: 1 << code for code, status in enumerate(get_args(Status))}
_TIMINGS = {"seconds_left", "switch_seconds", "report_seconds"}


@dataclass(frozen=True)
class Best:
    trial: int
    config: Config
    step: int
    value: float


@dataclass(frozen=True)
class Baseline:
    trial: int
    config: Config
    value: float | None
    """Its best value, among those that meet the constraints if any does. None before it has one."""
    feasible: bool


@dataclass
class State:
    """Only `apply` changes it. Steps are positive integers: `progress` gives `time_attr` units."""

    settings: SearchSettings = field(default_factory=SearchSettings)
    trials: list[Trial] = field(default_factory=list)
    """`Decision.trial` is an index into this list."""
    decisions: list[Decision] = field(default_factory=list)
    decision_times: list[float] = field(default_factory=list)
    started: float = math.inf
    updated: float = -math.inf

    def __post_init__(self) -> None:
        self.events: list[events.Event] = []
        self.spent = 0
        self.incumbent: Best | None = None
        """The best value at any step that meets the constraints, a warm start's included."""
        self.own_incumbent: Best | None = None
        self.lowest, self.highest = math.inf, -math.inf
        """Of the finite values."""
        self.longest_wait = 0
        """The most steps that any trial took to its first finite value."""
        self.reporters: list[int] = []
        """The trial of each report, in order."""
        self.silent_ends = 0
        """Trials that have had a job and ended with no report, since any last reported."""
        self.revision = 0
        """Rises with every event that could change a forecast."""
        # Columns over the trials keep a decision quick however many there are.
        self._statuses, self._required, self._earlier = array("b"), array("b"), array("b")
        self._steps, self._charged, self._lengths = array("q"), array("q"), array("q")
        self._losses, self._feasible_losses = array("d"), array("d")
        self._shortest_gap = self._earliest_charged = math.inf

    @classmethod
    def from_events(cls, log: Iterable[events.Event]) -> "State":
        """Events that repeat, as a write that was tried again leaves them, count once."""
        state = cls()
        for event in log:
            if state.accepts(event):
                state.apply(event)
        return state

    def accepts(self, event: events.Event) -> bool:
        if isinstance(event, events.Added):
            return event.trial >= len(self.trials)
        return not isinstance(event, events.TrialEvent) or self.trials[event.trial].accepts(event)

    def apply(self, event: events.Event) -> None:
        match event:
            case events.TrialEvent() if not self.accepts(event):
                status = self.trials[event.trial].status
                raise DaboError(f"trial {event.trial} is {status}, so it can have no {event.kind}")
            case events.TrialEvent():
                self._apply_to_trial(event.trial, event)
            case events.Configured():
                self.settings = replace(self.settings, **event.changes)
                self.revision += not event.changes.keys() <= _TIMINGS
            case events.Decided():
                self.decisions.append(event.decision)
                self.decision_times.append(event.time)
        self.events.append(event)
        self.started, self.updated = min(self.started, event.time), max(self.updated, event.time)

    def _apply_to_trial(self, index: int, event: events.TrialEvent) -> None:
        if isinstance(event, events.Added):
            self._add(index, event)
        trial = self.trials[index]
        step, charged = trial.step, trial.charged
        trial.apply(event)
        match event:
            case events.Reported():
                trial.judge(event.result or {}, self.constraints)
                self._count_report(index, step, trial.charged - charged)
            case events.Measured():
                was_feasible = step not in trial.excesses
                trial.judge(event.result, self.constraints)
                if was_feasible != (step not in trial.excesses):
                    self._count_again(index)
            case events.Started() | events.Requested():
                self._required[index] = True  # it is among Tune's results now, even after a crash
            case events.Ended():
                self.silent_ends += trial.stop > 0 and not trial.reports
        self._statuses[index] = _CODES[trial.status]
        observed = isinstance(event, events.Bound | events.Reported | events.Measured)
        self.revision += observed or trial.fate == "finished"

    def _add(self, index: int, event: events.Added) -> None:
        if index > len(self.trials):
            raise IndexError(f"trial {len(self.trials)} is missing")
        config, flags = event.config or {}, (event.required, event.earlier, event.length)
        self.trials.append(Trial(str(index), f"trial {index}", "", config, *flags, sample=config))
        self._required.append(event.required)
        self._earlier.append(event.earlier)
        self._lengths.append(event.length or 0)
        for count in (self._statuses, self._steps, self._charged):
            count.append(0)
        self._losses.append(math.inf)
        self._feasible_losses.append(math.inf)

    def _count_report(self, index: int, previous_step: int, charged: int) -> None:
        trial = self.trials[index]
        step, value, *_ = trial.reports[-1]
        if previous_step:
            self._shortest_gap = min(self._shortest_gap, step - previous_step)
        elif charged:
            self._earliest_charged = min(self._earliest_charged, step)
        self.spent += charged
        self._steps[index], self._charged[index] = step, trial.charged
        self.reporters.append(index)
        self.silent_ends = 0
        if math.isfinite(value):
            self.lowest, self.highest = min(self.lowest, value), max(self.highest, value)
            self.longest_wait = max(self.longest_wait, trial.first_value_at or 0)
            before = trial.reports[-2].value if step != trial.first_value_at else value
            trial.note_loss(self.sign * value, self.sign * before)
            self._losses[index] = min(self._losses[index], self.sign * value)
        if math.isfinite(value) and step not in trial.excesses:
            self._feasible_losses[index] = min(self._feasible_losses[index], self.sign * value)
            if self._improves(self.incumbent, value):
                self.incumbent = Best(index, trial.config, step, value)
            if not trial.earlier and self._improves(self.own_incumbent, value):
                self.own_incumbent = Best(index, trial.config, step, value)

    def _count_again(self, index: int) -> None:
        best = self._best_of(index)
        self._feasible_losses[index] = self.sign * best.value if best else math.inf
        own = np.where(self.earlier, math.inf, self.feasible_losses)
        self.incumbent = self._best_of(int(self.feasible_losses.argmin()))
        self.own_incumbent = self._best_of(int(own.argmin())) if own.min() < math.inf else None

    def _best_of(self, index: int) -> Best | None:
        trial = self.trials[index]
        feasible = (r for r in trial.reports if math.isfinite(r.value))
        feasible = (r for r in feasible if r.step not in trial.excesses)
        report = min(feasible, key=lambda each: self.sign * each.value, default=None)
        return report and Best(index, trial.config, report.step, report.value)

    def _improves(self, best: Best | None, value: float) -> bool:
        return best is None or self.sign * value < self.sign * best.value

    @property
    def sign(self) -> int:
        """What turns a value into a loss: 1 to minimise, -1 to maximise."""
        return 1 if self.settings.mode == "min" else -1

    @property
    def has_value(self) -> bool:
        """Whether any report has been finite, feasible or not."""
        return self.lowest < math.inf

    @property
    def constraints(self) -> tuple[Constraint, ...]:
        return parse_constraints(self.settings.constraints)

    @property
    def baseline(self) -> Baseline | None:
        if (index := self.settings.baseline) is None:
            return None
        feasible = self._feasible_losses[index] < math.inf
        loss = (self._feasible_losses if feasible else self._losses)[index]
        value = self.sign * loss if loss < math.inf else None
        return Baseline(index, self.trials[index].config, value, feasible)

    def rng(self) -> np.random.Generator:
        """Random numbers that the seed and the history fix, so that no generator is saved."""
        started = len(self.trials) - int(self.having("new").sum())
        return np.random.default_rng([self.settings.seed or 0, 1, len(self.reporters), started])

    def progress(self, step: int) -> float:
        return (step - self.settings.offset) * self.settings.unit

    @property
    def step_name(self) -> str:
        name = self.settings.time_attr
        return "step" if name == "training_iteration" else name

    def at(self, step: int) -> str:
        """A step in the user's own units: `epoch 4`."""
        return f"{self.step_name} {amount(self.progress(step))}"

    def best(self, *, earlier: bool = False) -> tuple[Trial, Report] | None:
        """The best feasible report at any step, of this run's trials or of the warm start's."""
        nearest = self.nearest(earlier=earlier)
        return None if nearest is None or nearest[1].step in nearest[0].excesses else nearest

    def nearest(self, *, earlier: bool = False) -> tuple[Trial, Report] | None:
        """The finite report that misses the constraints by least; of several, the best."""
        reports = (
            (trial, report)
            for trial in self.trials
            if trial.earlier == earlier
            for report in trial.reports
            if math.isfinite(report.value)
        )
        return min(reports, key=lambda pair: self.merit(*pair), default=None)

    def merit(self, trial: Trial, report: Report) -> tuple[float, float]:
        """Lower is better: how far it misses the constraints, then its loss."""
        return trial.excesses.get(report.step, 0), self.sign * report.value

    def having(self, *statuses: Status) -> NDArray[np.bool_]:
        return np.array(self._statuses) & sum(_CODES[status] for status in statuses) > 0

    @property
    def steps(self) -> NDArray[np.int64]:
        return np.array(self._steps)

    def lengths(self, usual: int) -> NDArray[np.int64]:
        """Each trial's planned steps: its own, where it has them, but `usual` at most."""
        own = np.array(self._lengths)
        return np.where(own > 0, np.minimum(own, usual), usual)

    @property
    def warping(self) -> Warping:
        low, high = sorted((self.sign * self.lowest, self.sign * self.highest))
        bounds = self.settings.bounds or (None, None)
        return Warping.fit(self.sign, (low, high), self.losses, bounds, self.settings.log_scale)

    @property
    def required(self) -> NDArray[np.bool_]:
        return np.array(self._required, dtype=bool)

    @property
    def earlier(self) -> NDArray[np.bool_]:
        return np.array(self._earlier, dtype=bool)

    @property
    def charged(self) -> NDArray[np.int64]:
        return np.array(self._charged)

    @property
    def losses(self) -> NDArray[np.float64]:
        """Each trial's best value as a loss; infinite where it has none."""
        return np.array(self._losses)

    @property
    def feasible_losses(self) -> NDArray[np.float64]:
        return np.array(self._feasible_losses)

    @property
    def ranking(self) -> NDArray[np.int64]:
        """The started trials, best first. Those with a feasible report come before the others."""
        started = np.flatnonzero(self.steps)
        return started[np.lexsort((self.losses[started], self.feasible_losses[started]))]

    @property
    def stride(self) -> int:
        """The steps from one report to the next."""
        known = [gap for gap in (self._shortest_gap, self._earliest_charged) if gap < math.inf]
        return int(known[0]) if known else 1

    @property
    def reserved(self) -> int:
        """Steps that are handed out and not yet reported."""
        running = (self.trials[index] for index in np.flatnonzero(self.having("running")))
        return sum(trial.stop - trial.step for trial in running)

    @property
    def leader(self) -> int | None:
        """The trial with the best feasible value, among this run's that are not lost."""
        lost = self.having("diverged", "killed") | self.earlier
        losses = np.where(lost, math.inf, self.feasible_losses)
        return int(losses.argmin()) if np.isfinite(losses).any() else None
