"""The books of a study: every trial's reports and status, and what they have cost."""

import math
from array import array
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

Status = Literal["new", "running", "paused", "finished", "killed", "diverged"]
_CODES = {status: code for code, status in enumerate(get_args(Status))}


@dataclass
class Trial:
    config: dict[str, Any]
    required: bool = False
    """It gets at least one report, however hopeless."""
    status: Status = "new"
    steps: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    stop: int = 0
    """The end of its latest job. Steps up to there are charged to the budget."""
    charged: int = 0
    diverged_at: int | None = None
    failures: int = 0
    """Jobs given back since its last report."""
    seconds: float = 0.0
    timed_steps: int = 0
    keep_until: int = 0
    """It is not paused before this step, so that its switch pays off."""

    @property
    def step(self) -> int:
        return self.steps[-1] if self.steps else 0


@dataclass(frozen=True)
class Best:
    trial: int
    config: dict[str, Any]
    step: int
    value: float


class Ledger:
    """Trials, with array views that keep a decision quick however many there are."""

    def __init__(self, sign: int) -> None:
        self.sign = sign
        """What turns a value into a loss: 1 to minimise, -1 to maximise."""
        self.restore([])

    def restore(self, trials: list[Trial]) -> None:
        """Start over with these trials and their reports."""
        self.trials: list[Trial] = []
        self.best: Best | None = None
        self.spent = 0
        self.most_reports = 0
        self.version = 0
        """Rises with every change."""
        self._statuses, self._steps, self._losses = array("b"), array("q"), array("d")
        self._required = array("b")
        self._shortest_gap = self._earliest_charged = math.inf
        for trial in trials:
            index = self.add(replace(trial, steps=[], values=[], charged=0))
            charges = [trial.charged] + [0] * len(trial.steps)
            for step, value, charged in zip(trial.steps, trial.values, charges, strict=False):
                self.record(index, step, value, charged)

    def add(self, trial: Trial) -> int:
        """Take in a trial that has no reports yet."""
        self.trials.append(trial)
        self._statuses.append(_CODES[trial.status])
        self._required.append(trial.required)
        self._steps.append(0)
        self._losses.append(math.inf)
        self.version += 1
        return len(self.trials) - 1

    def set_status(self, index: int, status: Status) -> None:
        self.trials[index].status = status
        self._statuses[index] = _CODES[status]
        self.version += 1

    def record(self, index: int, step: int, value: float, charged: int) -> None:
        trial = self.trials[index]
        if trial.steps:
            self._shortest_gap = min(self._shortest_gap, step - trial.step)
        elif charged:
            self._earliest_charged = min(self._earliest_charged, step)
        trial.steps.append(step)
        trial.values.append(value)
        trial.charged += charged
        self.spent += charged
        self.most_reports = max(self.most_reports, len(trial.steps))
        self._steps[index] = step
        self.version += 1
        loss = self.sign * value
        if not math.isfinite(loss):
            trial.diverged_at = trial.diverged_at or step
            return
        self._losses[index] = min(self._losses[index], loss)
        if self.best is None or loss < self.sign * self.best.value:
            self.best = Best(index, trial.config, step, value)

    def having(self, *statuses: Status) -> NDArray[np.bool_]:
        wanted = np.zeros(len(_CODES), dtype=bool)
        wanted[[_CODES[status] for status in statuses]] = True
        return wanted[np.array(self._statuses)]

    @property
    def steps(self) -> NDArray[np.int64]:
        return np.array(self._steps)

    @property
    def required(self) -> NDArray[np.bool_]:
        return np.array(self._required, dtype=bool)

    @property
    def losses(self) -> NDArray[np.float64]:
        """Each trial's best value as a loss; infinite where it has none."""
        return np.array(self._losses)

    @property
    def stride(self) -> int:
        """The steps from one report to the next."""
        known = [gap for gap in (self._shortest_gap, self._earliest_charged) if gap < math.inf]
        return int(known[0]) if known else 1

    @property
    def reserved(self) -> int:
        """Steps that are handed out and not yet told."""
        running = (self.trials[index] for index in np.flatnonzero(self.having("running")))
        return sum(trial.stop - trial.step for trial in running)

    @property
    def leader(self) -> int | None:
        """The trial with the best value, among those that are not lost."""
        losses = np.where(self.having("diverged", "killed"), math.inf, self.losses)
        return int(losses.argmin()) if np.isfinite(losses).any() else None
