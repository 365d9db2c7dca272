"""Reading a Tune report: its progress as a step, and its metric as a number."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from ray.tune.experiment import Trial

from dabo._history.durations import seconds_of
from dabo._history.events import Config, Configured
from dabo._history.settings import own_length
from dabo._history.state import State
from dabo._scheduling.late_metrics import LateMetrics
from dabo._scheduling.search import Search
from dabo._storage.event_json import from_dict, to_dict
from dabo.errors import DaboError
from dabo.schedulers.tune.settings import Objective, Settings, require_positive

Row = Mapping[str, Any]
"""One report, as Tune passes it on or logs it."""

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
_LENGTHS = ("length", "max_t")
_POSITIONS = (*_LENGTHS, "step", "stop", "horizon", "grace_period")
_AMOUNTS = ("spent", "charged", "budget")
"""The fields of events that are in steps."""


@dataclass(frozen=True)
class Clock:
    """Maps `time_attr`, which may start at 0 or be fractional, onto positive whole steps."""

    offset: int = 0
    unit: float = 1

    @classmethod
    def of(cls, state: State) -> "Clock":
        """Until the first report shows how `time_attr` counts, it is taken to count 1, 2, 3."""
        return cls(state.settings.offset, state.settings.unit)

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


def set_lengths(search: Search, settings: Settings) -> None:
    """Give the search the scheduler's lengths, in steps."""
    clock, budget = Clock.of(search.state), search.state.settings.budget_amount
    if not settings.own_lengths:
        search.configure(max_t=clock.step(settings.max_t) if settings.max_t else None)
    search.configure(
        grace_period=clock.step(settings.grace_period) if settings.grace_period else None,
        **budget_settings(budget, clock),
    )


def budget_settings(amount: float | str | None, clock: Clock) -> dict[str, Any]:
    steps = clock.steps(amount) if amount and not isinstance(amount, str) else None
    return {"budget": steps, "budget_seconds": seconds_of(amount)}


def usage(trial: Trial, row: Row) -> tuple[float | None, float | None]:
    """The seconds that a report took, and the GPUs that its trial holds."""
    gpus = trial.placement_group_factory.required_resources.get("GPU")
    return row.get("time_this_iter_s"), gpus or None


def length_in_steps(
    state: State, settings: Settings, resolve: Callable[[Config], Config]
) -> Callable[[Config], int]:
    """`resolve` puts live objects and derived values into a proposal, as its trial will get."""

    def length_of(config: Config) -> int:
        assert settings.own_lengths
        length = own_length(settings.own_lengths, resolve(config))
        require_positive("a trial's max_t", length or 0)
        return Clock.of(state).step(min(length, settings.max_t or math.inf))

    return length_of


def step_at(progress: float, search: Search, settings: Settings) -> int:
    state = search.state
    clock = Clock.of(state)
    if state.settings.clock == "assumed":
        # The jobs that are out are for one report, whatever it counts.
        _change_clock(state, Clock.starting_at(progress), _LENGTHS if settings.own_lengths else ())
        set_lengths(search, settings)
    elif clock.unit == 1 and progress % 1:
        _change_clock(state, Clock(clock.offset, _FRACTIONAL_UNIT), _POSITIONS + _AMOUNTS)
        set_lengths(search, settings)
    return Clock.of(state).step(progress)


def _change_clock(state: State, clock: Clock, fields: tuple[str, ...]) -> None:
    """Fold the events again, with these `fields` in the new clock's steps."""

    def converted(key: str, value: Any) -> Any:
        if key not in fields or not value:
            return value
        return clock.steps(value) if key in _AMOUNTS else clock.step(state.progress(value))

    if fields and clock != Clock.of(state):
        stored = map(to_dict, state.events)
        log = ({key: converted(key, value) for key, value in event.items()} for event in stored)
        vars(state).update(vars(State.from_events(map(from_dict, log))))
    state.apply(Configured(asdict(clock) | {"clock": "known"}, time=state.updated))


def replay(search: Search, settings: Settings, index: int, rows: Iterable[Row]) -> None:
    """Tell the search a trial's flat reports from before this process."""
    late = LateMetrics(search)
    for row in rows:
        progress, value = read_report(row, settings)
        step = None if progress is None else step_at(progress, search, settings)
        if step is None or value is None:
            late.hear(index, step, scalars(row))
        else:
            result = late.added_to(index, scalars(row))
            search.tell(index, step, value, row.get("time_this_iter_s"), result=result)
            if row.get("checkpoint_dir_name"):
                search.checkpoint(index, step, row["checkpoint_dir_name"])
    late.flush(index)


def read_report(result: Row, objective: Objective) -> tuple[float | None, float | None]:
    """A flat report's progress and metric. Each is None where the report leaves it out."""
    progress = _number(result, objective.time_attr, "time_attr")
    value = _number(result, str(objective.metric), "metric")
    if progress is not None and not math.isfinite(progress):
        progress = None
    return progress, None if value is None else float(value)


def missing_progress(result: Row, objective: Objective) -> DaboError:
    return DaboError(
        f"time_attr={objective.time_attr!r} is not in the trial's report: report it, or set "
        f"time_attr to one of {', '.join(scalars(result))}"
    )


def scalars(result: Row) -> dict[str, Any]:
    """The plain values of a flat report, without its configuration and Tune's stamps."""
    plain = {
        key: value.item() if getattr(value, "shape", None) == () else value
        for key, value in result.items()
        if key not in TUNE_KEYS and not key.startswith("config/")
    }
    return {key: value for key, value in plain.items() if isinstance(value, int | float | str)}


def _number(result: Row, key: str, role: str) -> float | None:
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
