"""The scheduler's arguments, checked where the user wrote them."""

import math
import os
import warnings
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any, Self

from ray.tune.result import DEFAULT_METRIC

from dabo.errors import DaboError
from dabo.space import Space
from dabo.study import Study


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
            raise DaboError(f"metric must name one reported key, not {self.metric!r}")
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
        max_t = min((t for t in (self.max_t, limit) if t and math.isfinite(t)), default=None)
        return replace(
            self,
            metric=self.metric or metric or DEFAULT_METRIC,
            mode=self.mode or mode,
            max_t=max_t,
            grace_period=self.grace_period and min(self.grace_period, max_t or math.inf),
        )


@dataclass(frozen=True)
class Settings(Objective):
    budget: float | None = None
    pause: bool = True
    start_all: bool = False
    policy: str = "default"
    seed: int | None = None
    model: str | os.PathLike[str] | None = None
    warm_start: str | os.PathLike[str] | None = None
    delete_checkpoints: bool = False
    log_scale: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive("budget", self.budget)
        for name in ("pause", "start_all", "delete_checkpoints", "log_scale"):
            if getattr(self, name) not in (True, False):
                raise DaboError(f"{name} must be True or False, not {getattr(self, name)!r}")
        for name in ("model", "warm_start"):
            if not isinstance(getattr(self, name), str | os.PathLike | None):
                raise DaboError(f"{name} must be a path, not {getattr(self, name)!r}")

    def new_study(self, space: Space | None) -> Study:
        """With no space, the study chooses among the trials that are added to it."""
        return Study(
            space,
            mode=self.mode or "min",
            candidates=[] if space is None else None,
            seed=self.seed,
            policy=self.policy,
            model=None if self.model is None else Path(self.model),
            log_scale=self.log_scale,
        )


def require_positive(name: str, value: Any) -> None:
    if value is None:
        return
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise DaboError(f"{name} must be a positive number in time_attr units, not {value!r}")


def warn(message: str) -> None:
    warnings.warn(f"DABO: {message}", stacklevel=2)
