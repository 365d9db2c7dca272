"""Ask and tell: the decision engine behind the scheduler, for a loop of your own."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dabo._history.constraints import parse_constraints
from dabo._history.durations import parse_budget, seconds_of
from dabo._history.events import Config
from dabo._history.scoreboard import Baseline, Best
from dabo._history.settings import (
    TRAINING_TIME,
    checked_bounds,
    checked_objectives,
    checked_repeat,
    checked_score,
    checked_thoroughness,
    length_rule,
)
from dabo._history.state import State
from dabo._history.trial import Trial
from dabo._history.warping import Bounds
from dabo._posterior.forecaster import Forecaster
from dabo._scheduling.endings import futility
from dabo._scheduling.search import Search
from dabo._space.baseline import checked_baseline
from dabo._space.domains import copied
from dabo._space.space import Space
from dabo._storage import study_file
from dabo.decisions import Decision, Job
from dabo.errors import DaboError, warn, whole_number
from dabo.forecast import Forecast
from dabo.policy import Policy

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from dabo._transfer.sources import Source


def _setting(name: str, lowest: int | None = None) -> Any:
    """An attribute that is kept in the log. With `lowest`, it is a whole number or None."""

    def write(study: "Study", value: Any) -> None:
        if lowest is not None and value is not None:
            value = whole_number(name, value, lowest)
        study._search.configure(**{name: value})

    return property(lambda study: getattr(study.record.settings, name), write)


def _number(name: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise DaboError(f"{name} must be a number, got {value!r}") from None


class Study:
    """Decides which trial to train next, and for how long.

    Args:
        space: A dict of Ray Tune domains, nested or flat.
        mode: "min" or "max".
        max_t: The steps of a full trial; or the key of the configuration that holds each trial's
            own, or a function of the configuration. Left out, it is learned from `finish`.
        budget: Steps to spend over all trials, or a duration such as "40h" for the sum of their
            `seconds`. Left out, the study ends once a further gain would cost too much.
        candidates: Configurations to choose from. Left out, they are proposed from `space`.
        seed: The same seed and the same history give the same jobs.
        policy: "default", "paper", "mfpi-random", or a `Policy`.
        model: The path of other weights.
        grace_period: Every started trial runs at least this many steps.
        start_all: Give every candidate at least one report.
        log_scale: True judges a positive metric by its ratios, and False by its differences.
            Left out, ratios of the gap to the metric's bound count, where it has one.
        bounds: (low, high) that the metric cannot pass; either may be None. Left out, zero and
            one are taken for bounds while the values agree.
        thoroughness: With no budget, above 1 searches longer and below 1 stops sooner.
        baseline: The configuration to beat. It starts first and is trained to its end. Keys that
            it leaves out are sampled.
        constraints: Limits on the other `metrics` of `tell`, such as ["latency_ms <= 20"].
        score: A trial is worth its "best" step, or its "last", and must then finish to win.
        repeat: One key and its seeds or folds, such as {"seed": [0, 1, 2]}. A configuration is
            worth its mean over them.
        objectives: Other `metrics` to trade against the value, such as {"latency_ms": "min"}.
        warm_start: Earlier runs to learn from: a source of logs, a list, or a folder of many.

    `max_t`, `budget` and `grace_period` may be set later too.
    """

    mode = _setting("mode")
    seed = _setting("seed", lowest=0)
    max_t = _setting("max_t", lowest=1)
    """The longest trial's steps, where each has its own."""
    grace_period = _setting("grace_period", lowest=0)
    start_all = _setting("start_all")
    log_scale = _setting("log_scale")
    switch_seconds = _setting("switch_seconds")
    """What one pause and resume costs. It is added to the cost of changing trials."""
    report_seconds = _setting("report_seconds")
    """What each report costs beside the training. It counts while `seconds_left` is set."""
    seconds_left = _setting("seconds_left")
    """Wall-clock time until the run is cut off. While set, choice is by gain per second."""

    def __init__(
        self,
        space: Mapping[str, Any] | Space | None = None,
        mode: str = "min",
        max_t: int | str | Callable[[Config], int] | None = None,
        budget: int | str | timedelta | None = None,
        candidates: Iterable[Mapping[str, Any]] | None = None,
        seed: int | None = None,
        *,
        policy: str | Policy = "default",
        model: str | Path | Forecaster | None = None,
        grace_period: int | None = None,
        start_all: bool = False,
        log_scale: bool | None = None,
        bounds: Bounds | None = None,
        thoroughness: float = 1,
        baseline: Mapping[str, Any] | None = None,
        constraints: Sequence[str] | None = None,
        score: str | None = None,
        repeat: Mapping[str, Iterable[Any]] | None = None,
        objectives: Mapping[str, str] | None = None,
        warm_start: "Source | Sequence[Source] | None" = None,
    ) -> None:
        if mode not in ("min", "max"):
            raise DaboError(f'mode must be "min" or "max", got {mode!r}')
        if space is None and candidates is None:
            raise DaboError("a study needs a space, or a list of candidates")
        source = None
        if candidates is None and space is not None:
            source = space if isinstance(space, Space) else Space(space)
            source.warn_if_nothing_varies()
        self.model = model
        self._timed_from: dict[int, float] = {}
        self._search = Search(
            State(),
            source,
            policy,
            model,
            seed=seed,
            mode=mode,
            bounds=checked_bounds(bounds),
            thoroughness=checked_thoroughness(thoroughness),
            constraints=tuple(map(str, parse_constraints(constraints))),
            score=checked_score(score, "best"),
            discounts_luck=True,
            repeat=checked_repeat(repeat),
            objectives=checked_objectives(objectives),
        )
        if isinstance(max_t, str) or callable(max_t):
            self._search.configure(own_lengths=max_t if isinstance(max_t, str) else True)
            self._search.use_lengths(length_rule(max_t))
        else:
            self.max_t = max_t
        self.budget, self.grace_period = budget, grace_period
        self.start_all, self.log_scale = start_all, log_scale
        for config in [] if candidates is None else candidates:
            self.add(config)
        for cell in source.grid(self.record.rng()) if source else []:
            self.add(cell, required=True)
        if (baseline := checked_baseline(baseline)) is not None:
            self._search.add_baseline(baseline)
        self.record.settings.check()
        if warm_start is not None:
            from dabo._transfer.sources import checked_sources, read_sources

            sources = checked_sources(warm_start)
            samples = self._search.candidates.reference or [trial.sample for trial in self.trials]
            self._search.remember(*read_sources(sources, self.record.settings, samples))

    @property
    def record(self) -> State:
        """Every trial, report and decision so far, as a scheduler's `record` holds them."""
        return self._search.state

    @property
    def budget(self) -> Any:
        """Steps, a `timedelta` or None."""
        settings = self.record.settings
        seconds = settings.budget_seconds
        return settings.budget if seconds is None else timedelta(seconds=seconds)

    @budget.setter
    def budget(self, budget: int | str | timedelta | None) -> None:
        seconds = seconds_of(budget := parse_budget(budget))
        steps = None if seconds or budget is None else whole_number("budget", budget, 0)
        self._search.configure(budget=steps, budget_seconds=seconds)

    @property
    def policy(self) -> Policy:
        return self._search.policy

    @property
    def trials(self) -> list[Trial]:
        return self.record.trials

    @property
    def decisions(self) -> list[Decision]:
        return self.record.decisions

    @property
    def best(self) -> Best | None:
        """The report that is expected to be worth most, or None while none counts."""
        return self.record.winner

    @property
    def front(self) -> list[Best]:
        """The reports that no other beats on every objective. `best` is the first."""
        return list(self.record.front)

    @property
    def baseline(self) -> Baseline | None:
        return self.record.baseline

    @property
    def spent(self) -> int:
        return self.record.spent

    @property
    def done(self) -> bool:
        """True once no job is out and `ask` has none to give."""
        running = self.record.having("running").any()
        return not running and not self._search.has_job_to_give()

    def add(self, config: Mapping[str, Any], *, required: bool = False) -> int:
        """Make a trial of any configuration. A `required` one gets at least one report."""
        if not isinstance(config, Mapping):
            raise DaboError(f"a configuration must be a dict, got {type(config).__name__}")
        return self._search.add(dict(config), required=bool(required))

    def set_space(self, changes: Mapping[str, Any]) -> None:
        """Give some keys new domains. The study goes on with all that it knows."""
        if (old := self._search.candidates.space) is None:
            raise DaboError("a study of candidates has no space to change: add more candidates")
        given = Space(changes)
        if (new := old.changed(given)).to_json() != old.to_json():
            self._search.set_space(new, (*self.record.settings.space_changes, given.to_json()))

    def ask(self) -> Job | None:
        """The next job. None means that there is none now; `done` says whether that is final."""
        trial = self._search.ask()
        if trial is None and (why := futility(self.record)):
            warn(f"the study has ended: {why}. To go on, add a trial with required=True")
        return None if trial is None else self._job(trial)

    def tell(
        self,
        trial: int,
        step: int,
        value: float,
        *,
        seconds: float | None = None,
        gpus: float | None = None,
        charge: bool | None = None,
        metrics: Mapping[str, float] | None = None,
    ) -> None:
        """Report a trial's value at `step`, which took `seconds` since its last report.

        Under a budget that is a duration, `seconds` count once for each of its `gpus`, and if they
        are left out, the study times the job itself.

        A step that was told before is ignored. Only steps of a job cost budget, unless `charge`
        says otherwise. NaN or infinity means "nothing yet" before the trial's first finite value,
        and marks it diverged after. `metrics` are those of constraints and objectives.
        """
        index, step = self._index(trial), whole_number("step", step)
        value, details = _number(f"the value of trial {trial}", value), dict[str, Any]()
        if metrics is not None:
            if not isinstance(metrics, Mapping):
                raise DaboError(f"metrics must be a dict of names and numbers, got {metrics!r}")
            details["result"] = {name: _number(name, other) for name, other in metrics.items()}
        if gpus is not None:
            details["gpus"] = _number("gpus", gpus)
            if not 0 <= details["gpus"] < math.inf:
                raise DaboError(f"gpus must be 0 or more, got {gpus!r}")
        known = self.trials[index]
        if seconds is None and index in self._timed_from:
            began, self._timed_from[index] = self._timed_from[index], time.monotonic()
            seconds = self._timed_from[index] - began
        if charge is None:
            charge = known.step < known.stop
        details["charged"] = step - known.step if charge else 0
        self._search.tell(index, step, value, seconds and float(seconds), **details)

    def review(self, trial: int, *, can_pause: bool = True) -> Decision:
        """Judge a trial that is still on its worker after its job has ended.

        The action is "continue" (a new job is out), "pause", "kill" or "finish".
        """
        index = self._index(trial)
        known = self.trials[index]
        if known.status == "running":
            return Decision(index, "continue", "its job is out", known.step, self.spent, known.stop)
        if known.fate:
            return next(past for past in reversed(self.decisions) if past.trial == index)
        return self._search.review(index, can_pause)

    def claim(self, trial: int, stop: int | None = None) -> Job:
        """Put a job out for a trial that the caller runs in any case. One report, if no `stop`."""
        index = self._index(trial)
        if self.trials[index].status != "running" or stop is not None:
            self._search.claim(index, stop and whole_number("stop", stop))
        return self._job(index)

    def fail(self, trial: int) -> None:
        """Give a job back after a crash. A trial that keeps failing without a report is killed."""
        self._search.give_back(self._index(trial), failed=True)

    def finish(self, trial: int) -> None:
        """Note that a trial has ended by itself."""
        self._search.finish(self._index(trial))

    def kill(self, trial: int, reason: str = "the caller stopped it") -> None:
        """Never run this trial again."""
        self._search.end(self._index(trial), "killed", reason)

    def forecast(self, trial: int, step: int | None = None) -> Forecast:
        """The distribution of any trial's value at `step`, or at the end of a full trial."""
        step = None if step is None else whole_number("step", step)
        return self._search.forecast(self._index(trial), step)

    def decision_table(self) -> "DataFrame":
        from dabo.report import decision_table

        return decision_table(self)

    def plot(self) -> "Figure":
        from dabo.report import plot

        return plot(self)

    def save(self, path: str | Path) -> None:
        """Write everything, jobs that are out included, to one JSON file."""
        saved = self.record, self._search.candidates.space, self.policy, self.model
        study_file.write(Path(path), study_file.SavedStudy(*saved))

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        space: Mapping[str, Any] | None = None,
        candidates: Iterable[Mapping[str, Any]] | None = None,
        model: str | Path | None = None,
        max_t: Callable[[Config], int] | None = None,
    ) -> "Study":
        """Read a saved study. Jobs that were out still are: `tell` or `fail` them.

        A file holds no code, so pass `space` or `candidates` again if they have lambdas or other
        live objects, and `max_t` if it was a function. Pass `model` if the weights have moved.
        """
        study = cls.__new__(cls)
        study._timed_from = {}
        saved = study_file.read(Path(path), space, candidates)
        study.model = model or saved.model
        study._search = Search(saved.state, saved.space, saved.policy, study.model)
        rule = max_t or study.record.settings.own_lengths
        if rule is True:
            raise DaboError(f"{path} was made with a function as max_t: pass it to load as max_t")
        if rule:
            study._search.use_lengths(length_rule(rule))
        return study

    def _job(self, index: int) -> Job:
        trial = self.trials[index]
        if TRAINING_TIME in self.record.tracked or self.record.settings.budget_seconds:
            self._timed_from[index] = time.monotonic()
        return Job(index, copied(trial.config), trial.step, trial.stop)

    def _index(self, trial: int) -> int:
        if (index := whole_number("trial", trial, 0)) >= len(self.trials):
            raise DaboError(f"there is no trial {trial}: the study has {len(self.trials)}")
        return index
