"""A search's one state: its log of events, and what is folded from them."""

import math
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from dabo._history import events
from dabo._history.constraints import Constraint, parse_constraints
from dabo._history.resolution import Resolution
from dabo._history.scoreboard import Baseline, Best, Scoreboard
from dabo._history.settings import SearchSettings
from dabo._history.trial import Report, Status, Trial
from dabo._history.warping import Warping
from dabo._text import amount
from dabo.decisions import Decision
from dabo.errors import DaboError

_CODES = {status: 1 << code for code, status in enumerate(get_args(Status))}
_TIMINGS = {"seconds_left", "switch_seconds", "report_seconds"}
_SCORING = {"mode", "score", "discounts_luck", "repeat", "bounds", "log_scale", "complete"}
_ROUTINE = events.Assigned | events.Returned | events.Started | events.Requested


class Moment(NamedTuple):
    trials: int
    configurations: int
    spent: int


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
        self.compute = 0.0
        """The trials' running time in seconds, times their GPUs where they have any."""
        self.earlier_runs: list[events.Remembered] = []
        self.resolution = Resolution()
        self.saves_midway = False
        """Whether any trial has saved a checkpoint before its end."""
        self.lowest, self.highest = math.inf, -math.inf
        """Of the finite values."""
        self.longest_wait = 0
        """The most steps that any trial took to its first finite value."""
        self.reporters: list[int] = []
        """The trial of each report, in order."""
        self.silent_ends = 0
        """Trials that have had a job and ended with no report, since any last reported."""
        self.failed_by_themselves: set[int] = set()
        self.space_set_at = Moment(0, 0, 0)
        """From there on, samples and the allowance count anew."""
        self.revision = 0
        """Rises with every event that could change a forecast."""
        # Columns over the trials keep a decision quick however many there are.
        self._statuses, self._required, self._earlier = array("b"), array("b"), array("b")
        self._steps, self._charged, self._lengths = array("q"), array("q"), array("q")
        self._further, self._quickest_steps = array("b"), array("d")
        self._shortest_gap = self._earliest_charged = math.inf
        self._changed: set[int] = set()
        self._scoreboard: Scoreboard | None = None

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
                if "space_changes" in event.changes:
                    self.space_set_at = Moment(len(self.trials), self.configurations, self.spent)
                if event.changes.keys() & _SCORING:
                    self._scoreboard = None
            case events.Remembered():
                self.earlier_runs.append(event)
                self.revision += 1
            case events.Decided():
                self.decisions.append(event.decision)
                self.decision_times.append(event.time)
        self.events.append(event)
        self.started, self.updated = min(self.started, event.time), max(self.updated, event.time)

    def _apply_to_trial(self, index: int, event: events.TrialEvent) -> None:
        if isinstance(event, events.Added):
            self._add(index, event)
        trial = self.trials[index]
        step, charged, compute = trial.step, trial.charged, trial.compute
        trial.apply(event)
        match event:
            case events.Reported() if not trial.earlier:
                self._count_report(index, step, trial.charged - charged)
                self.compute += trial.compute - compute
                self._quickest_steps[index] = trial.quickest_step
                trial.judge(self.constraints, self.settings.objectives)
            case events.Measured() if not trial.earlier:
                trial.judge(self.constraints, self.settings.objectives)
            case events.Checkpointed():
                self.saves_midway |= event.step < (trial.length or self.settings.max_t or 0)
            case events.Repeated():
                self._further[index] = event.first != index
            case events.Started() | events.Requested():
                self._required[index] = True  # it is among Tune's results now, even after a crash
            case events.Ended():
                self.silent_ends += bool(trial.stop or trial.failures) and not trial.reports
                if event.fate == "failed" and not event.from_outside:
                    self.failed_by_themselves.add(index)
            case events.Reopened():
                self.failed_by_themselves.discard(index)
        self._statuses[index] = _CODES[trial.status]
        matters = trial.fate in ("finished", "failed") or trial.first is not None
        if not isinstance(event, _ROUTINE) and (matters or not isinstance(event, events.Ended)):
            self.revision += 1
            self._changed.add(index)

    def _add(self, index: int, event: events.Added) -> None:
        if index > len(self.trials):
            raise IndexError(f"trial {len(self.trials)} is missing")
        config, flags = event.config or {}, (event.required, event.earlier, event.length)
        self.trials.append(Trial(str(index), f"trial {index}", "", config, *flags, sample=config))
        self.trials[-1].reports_before = len(self.reporters)
        self._required.append(event.required)
        self._earlier.append(event.earlier)
        self._lengths.append(event.length or 0)
        for count in (self._statuses, self._steps, self._charged, self._further):
            count.append(0)
        self._quickest_steps.append(math.inf)

    def _count_report(self, index: int, previous_step: int, charged: int) -> None:
        trial = self.trials[index]
        step, value, *_ = trial.reports[-1]
        if previous_step:
            self._shortest_gap = min(self._shortest_gap, step - previous_step)
        elif charged:
            self._earliest_charged = min(self._earliest_charged, step)
        self.spent += charged
        self._steps[index], self._charged[index] = step, trial.charged
        trial.told.append(len(self.reporters))
        self.reporters.append(index)
        self.saves_midway = self.saves_midway or min(trial.checkpoints, default=step) < step
        self.silent_ends = 0
        if math.isfinite(value):
            self.lowest, self.highest = min(self.lowest, value), max(self.highest, value)
            self.longest_wait = max(self.longest_wait, trial.first_value_at or 0)
            before = trial.reports[-2].value if step != trial.first_value_at else value
            trial.note_loss(self.sign * value, self.sign * before)
            self.resolution.note(value)

    @property
    def scoreboard(self) -> Scoreboard:
        if self._scoreboard is None or self._changed:
            low, high = sorted((self.sign * self.lowest, self.sign * self.highest))
            known = self.trials, self.settings, (low, high), self._changed, self._scoreboard
            self._scoreboard, self._changed = Scoreboard(*known), set()
        return self._scoreboard

    @property
    def front(self) -> list[Best]:
        """The results that no other beats on every objective, the best first."""
        return self.scoreboard.front

    @property
    def winner(self) -> Best | None:
        return self.scoreboard.winner

    @property
    def ends_only(self) -> bool:
        """Whether only the value at a trial's end counts."""
        score = self.settings.score
        return score == "last" or (score == "saved" and not self.saves_midway)

    @property
    def must_finish(self) -> bool:
        """Whether a trial that is stopped cannot win."""
        return self.ends_only or self.settings.repeat is not None

    @property
    def sign(self) -> int:
        return self.settings.sign

    @property
    def tracked(self) -> list[str]:
        """The other metrics that matter."""
        constrained = [each.metric for each in self.constraints]
        return list(dict.fromkeys([*constrained, *dict(self.settings.objectives)]))

    @property
    def has_value(self) -> bool:
        """Whether any report has been finite, feasible or not."""
        return self.lowest < math.inf

    @property
    def constraints(self) -> tuple[Constraint, ...]:
        return parse_constraints(self.settings.constraints)

    @property
    def baseline(self) -> Baseline | None:
        index = self.settings.baseline
        return None if index is None else self.scoreboard.baseline(index)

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

    def best(self) -> tuple[Trial, Report] | None:
        """The winner's trial and report."""
        if (winner := self.winner) is None:
            return None
        trial = self.trials[winner.trial]
        return trial, trial.reports[trial.steps.index(winner.step)]

    def nearest(self) -> tuple[Trial, Report] | None:
        """The finite report that misses the constraints by least; of several, the best."""
        reports = (
            (trial, report)
            for trial in self.trials
            for report in trial.reports
            if math.isfinite(report.value) and not trial.earlier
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

    @property
    def own_lengths(self) -> NDArray[np.int64]:
        """Each trial's planned steps, or 0 where it has none of its own."""
        return np.array(self._lengths)

    def lengths(self, usual: int) -> NDArray[np.int64]:
        """Each trial's planned steps: its own, where it has them, but `usual` at most."""
        own = self.own_lengths
        return np.where(own > 0, np.minimum(own, usual), usual)

    @property
    def warping(self) -> Warping:
        return self.scoreboard.warping

    @property
    def required(self) -> NDArray[np.bool_]:
        return np.array(self._required, dtype=bool)

    @property
    def further(self) -> NDArray[np.bool_]:
        """Which trials repeat an earlier trial's configuration."""
        return np.array(self._further, dtype=bool)

    @property
    def configurations(self) -> int:
        """How many this search has made trials of."""
        return len(self.trials) - int((self.further | np.array(self._earlier, dtype=bool)).sum())

    @property
    def offsets(self) -> NDArray[np.float64]:
        """What each trial's seed or fold adds to its loss, beside a typical one."""
        return self.scoreboard.configurations.trial_offsets

    @property
    def charged(self) -> NDArray[np.int64]:
        return np.array(self._charged)

    @property
    def quickest_steps(self) -> NDArray[np.float64]:
        return np.array(self._quickest_steps)

    @property
    def budget_spent(self) -> bool:
        steps, seconds = self.settings.budget, self.settings.budget_seconds
        return (steps is not None and self.spent >= steps) or self.compute >= (seconds or math.inf)

    @property
    def losses(self) -> NDArray[np.float64]:
        """Each trial's best value as a loss; infinite where it has none."""
        return self.scoreboard.bests

    @property
    def feasible_losses(self) -> NDArray[np.float64]:
        return self.scoreboard.feasible

    @property
    def ranking(self) -> NDArray[np.int64]:
        """The started trials, best first. Those with a feasible report come before the others."""
        started = np.flatnonzero(self.steps)
        # Where only the end counts, an early value may be the best of a curve that rises.
        losses = self.scoreboard.latest if self.ends_only else self.feasible_losses
        return started[np.lexsort((self.losses[started], (losses - self.offsets)[started]))]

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
    def prospects(self) -> NDArray[np.float64]:
        """Each trial's best result, or its latest feasible loss if that is better and may count."""
        latest = np.where(self.having("finished"), math.inf, self.scoreboard.latest)
        latest = np.where(self.settings.score == "best", math.inf, latest)
        return np.minimum(self.scoreboard.losses, latest) - self.offsets

    @property
    def leader(self) -> int | None:
        """The trial with the best prospect, among those that are not lost."""
        prospects, board = self.prospects, self.scoreboard
        luckiest = (board.losses - self.offsets)[board.configurations.rows >= 0].min(initial=np.inf)
        prospects[board.incumbents.trials[:1]] = np.nextafter(luckiest, -math.inf)
        prospects[self.having("diverged", "killed")] = math.inf
        return int(prospects.argmin()) if np.isfinite(prospects).any() else None
