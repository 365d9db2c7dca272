"""A search's settings, and the checks of the arguments that every adapter shares."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice
from numbers import Real
from typing import Any, Literal

import numpy as np

from dabo._history.events import Config
from dabo._history.warping import LARGEST_VALUE, Bounds
from dabo.errors import DaboError, whole_number

_MOST_STEPS = 10**18
"""Steps are held as 64-bit integers."""
_MOST_OBJECTIVES, _MOST_REPEATS = 4, 1000
TRAINING_TIME = "time_total_s"
"""A metric that no trial needs to report."""

Score = Literal["best", "last", "saved"]
"""Which reports count: all, a finished trial's last, or that and those with a checkpoint."""
Repetition = tuple[str, tuple[Any, ...]]
"""A key, and its seeds or folds."""


@dataclass(frozen=True)
class SearchSettings:
    """Lengths are in steps. Only a `Configured` event changes them."""

    # What to search for. `Study` describes these.
    mode: Literal["min", "max"] = "min"
    seed: int | None = None
    max_t: int | None = None
    own_lengths: str | bool = False
    """The key that holds each trial's own length, or True for a function."""
    budget: int | None = None
    budget_seconds: float | None = None
    """In its place, a budget of compute: the trials' running time, times any GPUs."""
    grace_period: int | None = None
    start_all: bool = False
    log_scale: bool | None = None
    bounds: Bounds | None = None
    thoroughness: float = 1
    constraints: tuple[str, ...] = ()
    baseline: int | None = None
    """A trial's index."""
    score: Score = "best"
    discounts_luck: bool = False
    """False names the best report as it is: in Optuna, and in a search that began that way."""
    repeat: Repetition | None = None
    repeat_implied: bool = False
    """The back end's own way to repeat trials was taken for `repeat`."""
    objectives: tuple[tuple[str, int], ...] = ()
    """Each further metric, with the sign that makes it a loss."""
    goal: float | None = None
    """A winner that is as good as this ends the search."""

    # Where trials come from
    space: dict[str, Any] | None = None
    """As JSON, for the report's advice on its ranges."""
    space_changes: tuple[dict[str, Any], ...] = ()
    """What each `set_space` was given, as JSON. `space` includes them."""
    proposes: bool | None = None
    samples: int | None = None
    """How many configurations the back end may supply in all. None is endless."""
    undrawn: int | None = None
    """How many of those are still to come. None leaves it to the space."""
    unwanted: int = 0
    """Samples that started only because a searcher was waiting for them."""
    baseline_added: bool = False
    """The baseline is none of the samples."""

    # What whoever runs the trials has measured or learned
    seconds_left: float | None = None
    switch_seconds: float = 0.0
    report_seconds: float = 0.0
    checkpoint_interval: int = 0
    """Reports from one checkpoint to the next, as last seen."""
    resumes_work: bool = False
    restarts: bool = False
    """The trainable starts over when it is resumed."""
    resumes_harm: bool = False
    """Trials do worse after a resume: their checkpoints lack some of their state."""
    late_metrics: bool = False
    """Constrained metrics have come after the report that they belong to."""

    # The user's own terms
    metric: str = ""
    time_attr: str = "training_iteration"
    offset: int = 0
    unit: int | float = 1
    """A step is `offset + progress / unit`."""
    clock: Literal["assumed", "known"] = "assumed"
    """Whether a report has shown those two."""
    budget_amount: int | float | str | None = None
    """The budget in `time_attr` units, or as a duration."""
    budget_argument: int | float | str | None = None
    """The scheduler's own, which `set_budget` overrides until it changes."""

    # For the report
    policy: str | None = None
    deadline: float | None = None
    complete: bool = False
    timed: bool = True
    """False for a study and for logs, whose only clock is the steps spent."""
    logged: bool = False
    """True for runs that were read from logs, which hold no decisions."""
    notes: tuple[str, ...] = ()
    passed_over: int = 0
    """Runs in a warm start's folder that are not used."""

    @property
    def sign(self) -> int:
        """What turns a value into a loss: 1 to minimise, -1 to maximise."""
        return 1 if self.mode == "min" else -1

    @property
    def has_budget(self) -> bool:
        return self.budget is not None or self.budget_seconds is not None

    def check(self) -> None:
        """Refuse settings that contradict each other."""
        if (self.max_t or 0) > _MOST_STEPS:
            raise DaboError(f"max_t must be at most {_MOST_STEPS:.0e}: leave it out for no limit")
        if (self.grace_period or 0) > (self.max_t or math.inf):
            raise DaboError(
                f"grace_period ({self.grace_period}) must not exceed max_t ({self.max_t})"
            )


def checked_bounds(bounds: Any) -> Bounds | None:
    """An infinite bound says that the metric has none on that side, so none is inferred."""
    if bounds is None:
        return None
    is_pair = isinstance(bounds, tuple | list) and len(bounds) == 2
    if not is_pair or not all(bound is None or _is_number(bound) for bound in bounds):
        raise DaboError(f"bounds must be (low, high), each a number or None, got {bounds!r}")
    if None not in bounds and bounds[0] >= bounds[1]:
        raise DaboError(f"bounds must be (low, high) with low below high, got {bounds!r}")
    low, high = (
        None if b is None else min(max(float(b), -LARGEST_VALUE), LARGEST_VALUE) for b in bounds
    )
    return low, high


def checked_thoroughness(thoroughness: Any) -> float:
    if not (_is_number(thoroughness) and 0 < thoroughness < math.inf):
        raise DaboError(f"thoroughness must be a number above 0, got {thoroughness!r}")
    return float(thoroughness)


def checked_score(score: Any, default: Score) -> Score:
    if score not in (None, "best", "last"):
        raise DaboError(f'score must be "best" or "last", got {score!r}')
    return score or default


def checked_repeat(repeat: Any) -> Repetition | None:
    if repeat is None:
        return None
    [(key, given)] = (
        repeat.items() if isinstance(repeat, Mapping) and len(repeat) == 1 else [(0, 0)]
    )
    if not isinstance(key, str) or isinstance(given, str | Mapping) or not np.iterable(given):
        raise DaboError(
            f'repeat must be one key and its values, as {{"seed": [0, 1, 2]}}: got {repeat!r}'
        )
    values = [
        v.item() if isinstance(v, np.generic) else v for v in islice(given, _MOST_REPEATS + 1)
    ]
    if not all(isinstance(value, int | float | str) for value in values):
        raise DaboError("the values of repeat must be numbers or text, such as a fold's index")
    if not 1 <= len(set(values)) == len(values) <= _MOST_REPEATS:
        raise DaboError(f"repeat needs from 1 to {_MOST_REPEATS:,} values, all different")
    return key, tuple(values)


def checked_objectives(objectives: Any, metric: str | None = None) -> tuple[tuple[str, int], ...]:
    objectives = {} if objectives is None else objectives
    if not isinstance(objectives, Mapping) or not all(
        isinstance(name, str) and mode in ("min", "max") for name, mode in objectives.items()
    ):
        raise DaboError(
            'objectives must give "min" or "max" for each further metric, as '
            f'{{"latency_ms": "min"}}: got {objectives!r}'
        )
    if metric in objectives:
        raise DaboError(f"{metric!r} is the main metric: objectives takes only the further ones")
    if len(objectives) >= _MOST_OBJECTIVES:
        raise DaboError(
            f"there can be {_MOST_OBJECTIVES} objectives at most, the main metric among them: "
            "make constraints of the others"
        )
    return tuple((name, 1 if mode == "min" else -1) for name, mode in objectives.items())


def own_length(max_t: str | Callable[[Config], Any], config: Config) -> Any:
    """What `max_t` says of one configuration. A nested key is written `train/epochs`."""
    if callable(max_t):
        return max_t(config)
    value: Any = config
    for key in [max_t] if max_t in config else max_t.split("/"):
        if not isinstance(value, Mapping) or key not in value:
            raise DaboError(
                f"max_t={max_t!r} must be a number of steps or a key of the configuration, "
                f"which has {', '.join(map(str, config))}"
            )
        value = value[key]
    return value


def length_rule(max_t: str | Callable[[Config], Any]) -> Callable[[Config], int]:
    return lambda config: whole_number("a trial's max_t", own_length(max_t, config))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value)
