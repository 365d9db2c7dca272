"""Checks of the arguments that `Study` and the scheduler share."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

from dabo._history.events import Config
from dabo._history.warping import LARGEST_VALUE
from dabo.errors import DaboError, whole_number


def checked_bounds(bounds: Any) -> list[float | None] | None:
    """An infinite bound says that the metric has none on that side, so none is inferred."""
    if bounds is None:
        return None
    is_pair = isinstance(bounds, tuple | list) and len(bounds) == 2
    if not is_pair or not all(bound is None or _is_number(bound) for bound in bounds):
        raise DaboError(f"bounds must be (low, high), each a number or None, got {bounds!r}")
    if None not in bounds and bounds[0] >= bounds[1]:
        raise DaboError(f"bounds must be (low, high) with low below high, got {bounds!r}")
    return [
        None if b is None else min(max(float(b), -LARGEST_VALUE), LARGEST_VALUE) for b in bounds
    ]


def checked_thoroughness(thoroughness: Any) -> float:
    if not (_is_number(thoroughness) and 0 < thoroughness < math.inf):
        raise DaboError(f"thoroughness must be a number above 0, got {thoroughness!r}")
    return float(thoroughness)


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
