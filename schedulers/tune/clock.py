"""Reading a Tune report: its progress as a step, and its metric as a number."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dabo.errors import DaboError
from dabo.schedulers.tune.settings import Objective

Result = Mapping[str, Any]

TUNE_KEYS = frozenset(
    {
        "checkpoint_dir_name",
        "config",
        "date",
        "done",
        "experiment_tag",
        "hostname",
        "iterations_since_restore",
        "node_ip",
        "pid",
        "should_checkpoint",
        "time_since_restore",
        "timestamp",
        "trial_id",
    }
)
"""What Tune adds to every report, and that says nothing about the trial's progress."""

_FRACTIONAL_UNIT = 0.001


@dataclass(frozen=True)
class Clock:
    """Maps `time_attr`, which may start at 0 or be fractional, onto positive whole steps."""

    offset: int = 0
    unit: float = 1

    @classmethod
    def starting_at(cls, first: float) -> "Clock":
        if not 0 <= first < math.inf:
            raise DaboError(f"time_attr must count up from 0 or more, but it began at {first}")
        fractional = isinstance(first, float) and (first == 0 or not first.is_integer())
        return cls(offset=int(first == 0), unit=_FRACTIONAL_UNIT if fractional else 1)

    def step(self, progress: float) -> int:
        return max(1, math.ceil(round(progress / self.unit, 6)) + self.offset)

    def steps(self, amount: float) -> int:
        return max(1, math.floor(round(amount / self.unit, 6)))


def read_report(result: Result, objective: Objective) -> tuple[float | None, float | None]:
    """A flat report's progress and metric. Each is None where the report leaves it out."""
    progress = _number(result, objective.time_attr, "time_attr")
    value = _number(result, str(objective.metric), "metric")
    if progress is not None and not math.isfinite(progress):
        progress = None
    return progress, None if value is None else float(value)


def missing_progress(result: Result, objective: Objective) -> DaboError:
    return DaboError(
        f"time_attr={objective.time_attr!r} is not in the trial's report: report it, or set "
        f"time_attr to one of {', '.join(scalars(result))}"
    )


def scalars(result: Result) -> dict[str, Any]:
    """The plain values of a flat report, without its configuration and Tune's stamps."""
    plain = {
        key: value.item() if getattr(value, "shape", None) == () else value
        for key, value in result.items()
        if key not in TUNE_KEYS and not key.startswith("config/")
    }
    return {key: value for key, value in plain.items() if isinstance(value, int | float | str)}


def _number(result: Result, key: str, role: str) -> float | None:
    value = result.get(key)
    if value is None:
        return None
    try:
        number = value.item() if hasattr(value, "item") else value
        return number if isinstance(number, int) else float(number)
    except (TypeError, ValueError) as error:
        raise DaboError(
            f"{role}={key!r} must be reported as one number, but a trial reported {value!r:.80}"
        ) from error
