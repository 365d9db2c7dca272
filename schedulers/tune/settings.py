"""The scheduler's arguments, checked where the user wrote them."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

from ray.tune.result import DEFAULT_METRIC

from dabo._history.durations import parse_budget
from dabo._history.events import Config
from dabo._history.settings import Score, checked_objectives
from dabo._history.warping import Bounds
from dabo._space.domains import is_number
from dabo._storage.migrations import policy as _  # noqa: F401
from dabo._transfer.sources import Source, checked_sources
from dabo.errors import DaboError, whole_number
from dabo.policy import Policy

_LARGEST = 10**15
"""Lengths are held as 64-bit integers, in thousandths where progress is fractional."""


@dataclass(frozen=True)
class Objective:
    """What to optimise, and how long a trial is. Lengths are in `time_attr` units."""

    metric: str | None = None
    mode: str | None = None
    max_t: float | None = None
    time_attr: str = "training_iteration"
    grace_period: float | None = None

    def __post_init__(self) -> None:
        if self.metric is not None and not isinstance(self.metric, str):
            raise DaboError(
                f"metric must name one reported key, not {self.metric!r}: give DABOScheduler the "
                'further ones as objectives={"latency_ms": "min"}, or as constraints'
            )
        if self.mode not in (None, "min", "max"):
            raise DaboError(f'mode must be "min" or "max", not {self.mode!r}')
        if not isinstance(self.time_attr, str) or not self.time_attr:
            raise DaboError(f"time_attr must name a reported key, not {self.time_attr!r}")
        require_positive("max_t", self.max_t)
        if self.grace_period != 0:
            require_positive("grace_period", self.grace_period)
        if self.max_t and self.grace_period and self.grace_period > self.max_t:
            raise DaboError(
                f"grace_period ({self.grace_period}) is longer than a whole trial "
                f"(max_t={self.max_t}): lower it, or raise max_t"
            )

    def completed(self, metric: str | None, mode: str | None, stop: Any = None) -> Self:
        """These settings with what `tune.run` or `TuneConfig` adds to them."""
        Objective(metric)
        for name, ours, theirs in (("metric", self.metric, metric), ("mode", self.mode, mode)):
            if ours and theirs and ours != theirs:
                raise DaboError(
                    f"the scheduler has {name}={ours!r} but Tune has {name}={theirs!r}: "
                    "give it in one place"
                )
        if not (self.mode or mode):
            raise DaboError(
                'the scheduler needs a metric and a mode: pass metric="..." and mode="min" or '
                '"max" to tune.run(), to tune.TuneConfig() or to the scheduler itself'
            )
        limit = stop.get(self.time_attr) if isinstance(stop, dict) else None
        max_t = min((t for t in (self.max_t, limit) if t and t <= _LARGEST), default=None)
        return replace(
            self,
            metric=self.metric or metric or DEFAULT_METRIC,
            mode=self.mode or mode,
            max_t=max_t,
            grace_period=self.grace_period and min(self.grace_period, max_t or math.inf),
        )


@dataclass(frozen=True)
class Settings(Objective):
    budget: float | str | None = None
    """In `time_attr` units, or a duration."""
    pause: bool = True
    start_all: bool = False
    policy: str | Policy = "default"
    seed: int | None = None
    model: str | os.PathLike[str] | None = None
    warm_start: Source | Sequence[Source] | None = None
    delete_checkpoints: bool = False
    log_scale: bool | None = None
    bounds: Bounds | None = None
    thoroughness: float = 1
    propose: bool | None = None
    own_lengths: str | Callable[[Config], float] | None = None
    """A `max_t` that is a key or a function of the configuration. The field `max_t` caps it."""
    baseline: Config | None = None
    constraints: tuple[str, ...] = ()
    score: Score = "best"
    """These defaults are for a scheduler that an earlier release pickled."""
    repeat: tuple[str, tuple[Any, ...]] | None = None
    objectives: tuple[tuple[str, int], ...] = ()
    trial_timeout_s: float | None = None
    goal: float | None = None
    max_failures: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        checked_budget(self.budget)
        if isinstance(self.own_lengths, str) and self.own_lengths.replace(".", "").isdigit():
            raise DaboError(f"max_t must be a number or a key, not the text {self.own_lengths!r}")
        for name in ("pause", "start_all", "delete_checkpoints"):
            if getattr(self, name) not in (True, False):
                raise DaboError(f"{name} must be True or False, not {getattr(self, name)!r}")
        for name in ("log_scale", "propose"):
            if getattr(self, name) not in (None, True, False):
                raise DaboError(f"{name} must be True, False or None, not {getattr(self, name)!r}")
        if not isinstance(self.model, str | os.PathLike | None):
            raise DaboError(f"model must be a path, not {self.model!r}")
        checked_sources(self.warm_start)
        checked_objectives(dict.fromkeys(dict(self.objectives), "min"), self.metric)
        if (seconds := self.trial_timeout_s) is not None and not (
            is_number(seconds) and seconds > 0
        ):
            raise DaboError(f"trial_timeout_s must be a number of seconds above 0, not {seconds!r}")
        if self.max_failures is not None:
            whole_number("max_failures", self.max_failures, -1)
        if self.goal is not None and not is_number(self.goal):
            raise DaboError(f"the goal must be a number, not {self.goal!r}")


def checked_budget(budget: Any) -> float | str | None:
    parsed: float | str | None = parse_budget(budget)
    if not isinstance(parsed, str):
        require_positive("budget", parsed)
    return parsed


def require_positive(name: str, value: Any) -> None:
    if value is None:
        return
    if isinstance(value, bool) or not isinstance(value, Real) or value <= 0:
        raise DaboError(f"{name} must be a positive number in time_attr units, not {value!r}")
    if not value <= _LARGEST:
        raise DaboError(f"{name} must be at most {_LARGEST:.0e}: leave it out for no limit")
