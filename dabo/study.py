"""Ask and tell: the one decision engine, which the scheduler and every replay drive."""

import math
import secrets
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dabo import study_file
from dabo.assessor import PROPOSAL, Assessor
from dabo.decisions import Action, Decision, Job
from dabo.errors import DaboError
from dabo.forecast import Forecast
from dabo.limits import Limits, whole_number
from dabo.planner import Move, Planner
from dabo.policy import Policy, policy_named
from dabo.pool import Pool
from dabo.space import Space
from dabo.timeline import ENDLESS_REPORTS, Timeline, timeline_of
from dabo.trials import Best, Ledger, Trial

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

MOST_FAILURES = 3


class Study:
    """Decides which trial to train next, and for how long.

    Args:
        space: A dict of Ray Tune domains, nested or flat.
        mode: "min" or "max".
        max_t: The steps of a full trial. Left out, it is learned from `finish`.
        budget: Steps to spend over all trials. Left out, the study ends once no trial has a
            real chance to win.
        candidates: Configurations to choose from. Left out, they are proposed from `space`.
        seed: The same seed and the same history give the same jobs.
        policy: "default", "paper" or "mfpi-random".
        model: The path of other weights.
        grace_period: Every started trial runs at least this many steps.
        start_all: Give every candidate at least one report.
        log_scale: Judge a positive metric by its ratios, as suits a loss that nears zero.

    `max_t`, `budget` and `grace_period` may be set later too.
    """

    def __init__(
        self,
        space: Mapping[str, Any] | Space | None = None,
        mode: str = "min",
        max_t: int | None = None,
        budget: int | None = None,
        candidates: Iterable[Mapping[str, Any]] | None = None,
        seed: int | None = None,
        *,
        policy: str | Policy = "default",
        model: str | Path | None = None,
        grace_period: int | None = None,
        start_all: bool = False,
        log_scale: bool = False,
    ) -> None:
        if mode not in ("min", "max"):
            raise DaboError(f'mode must be "min" or "max", got {mode!r}')
        if space is None and candidates is None:
            raise DaboError("a study needs a space, or a list of candidates")
        self.mode, self.model, self.policy = mode, model, policy_named(policy)
        self.seed = secrets.randbits(32) if seed is None else whole_number("seed", seed, 0)
        self.max_t, self.budget, self.grace_period = max_t, budget, grace_period
        self.start_all, self.log_scale = start_all, log_scale
        self.proposing = True
        """Set it to False to stop drawing new configurations from the space."""
        self.switch_seconds = 0.0
        """What one pause and resume costs. Resumed trials run long enough to dwarf it."""
        self.report_seconds = 0.0
        """What each report costs beside the training. It counts while `seconds_left` is set."""
        self.seconds_left: float | None = None
        """Wall-clock time until the run is cut off. While set, choice is by gain per second."""
        self.spend_seconds = True
        """Whether `seconds_left` is a budget to use up, or only a ceiling."""
        self.decisions: list[Decision] = []

        source = None
        if candidates is None and space is not None:
            source = space if isinstance(space, Space) else Space(space)
        self._ledger = Ledger(1 if mode == "min" else -1)
        self._pool = Pool(self._ledger, source, self.seed)
        self._assessor = Assessor(self._ledger, self._pool, self.policy, model)
        self._planner = Planner(self._ledger, self._pool, self._assessor, self.policy.growth)
        self._limits()
        for config in [] if candidates is None else candidates:
            self.add(config)
        for cell in source.grid(self._rng()) if source else []:
            self.add(cell, required=True)

    @property
    def trials(self) -> list[Trial]:
        return self._ledger.trials

    @property
    def best(self) -> Best | None:
        """The best value at any step, or None before the first finite one."""
        return self._ledger.best

    @property
    def spent(self) -> int:
        return self._ledger.spent

    @property
    def done(self) -> bool:
        """True once no job is out and `ask` has none to give."""
        if self._ledger.having("running").any():
            return False
        return not any(move.stop for move in self._planner.next_moves(self._limits(), self._rng()))

    def add(self, config: Mapping[str, Any], *, required: bool = False) -> int:
        """Make a trial of any configuration. A `required` one gets at least one report."""
        if not isinstance(config, Mapping):
            raise DaboError(f"a configuration must be a dict, got {type(config).__name__}")
        return self._ledger.add(Trial(dict(config), required))

    def ask(self) -> Job | None:
        """The next job. None means that there is none now; `done` says whether that is final."""
        moves = self._planner.next_moves(self._limits(), self._rng())
        decisions = self._apply(moves)
        return self._job(decisions[-1].trial) if decisions and decisions[-1].stop else None

    def tell(
        self,
        trial: int,
        step: int,
        value: float,
        *,
        seconds: float | None = None,
        charge: bool | None = None,
    ) -> None:
        """Report a trial's value at `step`, which took `seconds` since its last report.

        A step that was told before is ignored. Only steps of a job cost budget, unless `charge`
        says otherwise. NaN or infinity marks the trial diverged.
        """
        record, step = self._trial(trial), whole_number("step", step)
        try:
            value = float(value)
        except (TypeError, ValueError):
            raise DaboError(f"the value of trial {trial} must be a number, got {value!r}") from None
        gap = step - record.step
        if gap <= 0:
            return
        if self.log_scale and -math.inf < value <= 0:
            self.log_scale = False
            warnings.warn(
                f"log_scale needs positive values, but a trial reported {value}, so it is now off.",
                stacklevel=2,
            )
        charged = record.step < record.stop if charge is None else charge
        self._ledger.record(trial, step, value, gap if charged else 0)
        record.failures = 0
        if seconds is not None and 0 < seconds < math.inf:
            record.seconds, record.timed_steps = record.seconds + seconds, record.timed_steps + gap
        if record.status in ("new", "running", "paused"):
            self._settle(trial)

    def review(self, trial: int, *, can_pause: bool = True) -> Decision:
        """Judge a trial that is still on its worker after its job has ended.

        The action is "continue" (a new job is out), "pause", "kill" or "finish".
        """
        record = self._trial(trial)
        if record.status == "running":
            return Decision(
                trial, "continue", "its job is out", record.step, self.spent, record.stop
            )
        if record.status in ("finished", "killed", "diverged"):
            ends = (past for past in reversed(self.decisions) if past.trial == trial)
            return next(ends, Decision(trial, "kill", record.status, record.step, self.spent))
        return self._apply(self._planner.review(trial, can_pause, self._limits(), self._rng()))[-1]

    def claim(self, trial: int, stop: int | None = None) -> Job:
        """Put a job out for a trial that the caller runs in any case. One report, if no `stop`."""
        record = self._trial(trial)
        if record.status != "running" or stop is not None:
            record.stop = max(stop or record.step + self._ledger.stride, record.step + 1)
            self._ledger.set_status(trial, "running")
        return self._job(trial)

    def fail(self, trial: int) -> None:
        """Give a job back after a crash. A trial that keeps failing without a report is killed."""
        record = self._trial(trial)
        if record.status == "running":
            record.stop = record.step
            record.failures += 1
            self._ledger.set_status(trial, "paused" if record.steps else "new")
            if record.failures >= MOST_FAILURES:
                self.kill(trial, f"it failed {MOST_FAILURES} times in a row")

    def finish(self, trial: int) -> None:
        """Note that a trial has ended by itself."""
        self._end(trial, "finish", "it ended by itself")

    def kill(self, trial: int, reason: str = "the caller stopped it") -> None:
        """Never run this trial again."""
        self._end(trial, "kill", reason)

    def forecast(self, trial: int, step: int | None = None) -> Forecast:
        """The distribution of any trial's value at `step`, or at the end of a full trial."""
        record, limits = self._trial(trial), self._limits()
        timeline = timeline_of(self._ledger, limits.max_t)
        step = timeline.length if step is None else whole_number("step", step)
        if self.best is None:
            raise DaboError("there is nothing to forecast from yet: tell a finite value first")
        if step <= record.step:
            told = record.values[max(0, int(np.searchsorted(record.steps, step, "right")) - 1)]
            if math.isfinite(told):
                return Forecast.certain(told)
        if step > timeline.length:
            timeline = Timeline(step, timeline.stride, known=False)
        return self._assessor.forecast(timeline, limits, trial, step)

    def decision_table(self) -> "DataFrame":
        from dabo.report import decision_table

        return decision_table(self)

    def plot(self) -> "Figure":
        from dabo.report import plot

        return plot(self)

    def save(self, path: str | Path) -> None:
        """Write everything, jobs that are out included, to one JSON file."""
        study_file.write(Path(path), self, self._ledger, self._pool, self._assessor.memory)

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        space: Mapping[str, Any] | None = None,
        candidates: Iterable[Mapping[str, Any]] | None = None,
        model: str | Path | None = None,
    ) -> "Study":
        """Read a saved study. Jobs that were out still are: `tell` or `fail` them.

        A file holds no code, so pass `space` or `candidates` again if they have lambdas or other
        live objects. Pass `model` if the weights have moved.
        """
        saved = study_file.SavedStudy(Path(path), space, candidates)
        with saved.reading():
            study = cls(**saved.arguments(model))
            saved.restore(study, study._ledger, study._pool, study._assessor.memory)
        return study

    def _apply(self, moves: list[Move]) -> list[Decision]:
        made = []
        for move in moves:
            trial = self.add(move.proposal or {}) if move.trial == PROPOSAL else move.trial
            made.append(replace(move.decision, trial=trial, spent=self.spent))
            if move.stop:
                self.claim(trial, move.stop)
                self.trials[trial].keep_until = max(self.trials[trial].keep_until, move.keep_until)
            elif move.decision.action == "kill":
                self._ledger.set_status(trial, "killed")
        self.decisions += made
        if made:
            self._planner.commit(made[-1])
        return made

    def _settle(self, trial: int) -> None:
        """Bring a live trial's status in line with its latest report."""
        record = self.trials[trial]
        if record.diverged_at is not None:
            self._end(trial, "kill", f"it diverged: its value was {record.values[-1]}")
            self._ledger.set_status(trial, "diverged")
        elif self.max_t is not None and record.step >= self.max_t:
            self._end(trial, "finish", "it reached max_t")
        elif record.step >= record.stop:
            self._ledger.set_status(trial, "paused")
        if self.max_t is None and len(record.steps) == ENDLESS_REPORTS:
            others = sum(len(other.steps) >= ENDLESS_REPORTS for other in self.trials) - 1
            if not others and not self._ledger.having("finished").any():
                warnings.warn(
                    f"No trial has ended after {ENDLESS_REPORTS:,} reports. Set max_t to the length"
                    " of a full trial; until then, trials stop once they no longer improve.",
                    stacklevel=3,
                )

    def _end(self, trial: int, action: Action, reason: str) -> None:
        record = self._trial(trial)
        if record.status in ("new", "running", "paused"):
            self._ledger.set_status(trial, "finished" if action == "finish" else "killed")
            self.decisions.append(Decision(trial, action, reason, record.step, self.spent))

    def _job(self, trial: int) -> Job:
        record = self.trials[trial]
        return Job(trial, record.config, record.step, record.stop)

    def _trial(self, trial: int) -> Trial:
        if whole_number("trial", trial, 0) >= len(self.trials):
            raise DaboError(f"there is no trial {trial}: the study has {len(self.trials)}")
        return self.trials[trial]

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, 1, len(self.decisions), self.spent])

    def _limits(self) -> Limits:
        max_t = None if self.max_t is None else whole_number("max_t", self.max_t)
        grace_period = whole_number("grace_period", self.grace_period or 0, 0)
        if max_t is not None and grace_period > max_t:
            raise DaboError(f"grace_period ({grace_period}) must not exceed max_t ({max_t})")
        return Limits(
            max_t=max_t,
            budget=None if self.budget is None else whole_number("budget", self.budget, 0),
            grace_period=grace_period,
            start_all=self.start_all,
            unproposed=self._pool.unproposed if self.proposing else 0,
            spend_seconds=self.spend_seconds,
            log_scale=self.log_scale,
            seconds_left=self.seconds_left,
            switch_seconds=self.switch_seconds,
            report_seconds=self.report_seconds,
        )
