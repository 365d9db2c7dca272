"""The events of a search. They are all that it knows: any state is folded from them."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from dabo.decisions import Decision

Config = dict[Any, Any]
Fate = Literal["finished", "killed", "diverged", "failed", "never started"]


@dataclass(frozen=True)
class Event:
    kind: ClassVar[str]
    """Its name in a stored log."""
    time: int | float = field(default=0, kw_only=True)


@dataclass(frozen=True)
class Configured(Event):
    kind = "settings"
    changes: dict[str, Any]
    """New values for fields of `SearchSettings`."""


@dataclass(frozen=True)
class Decided(Event):
    """It explains the events around it, and changes no trial."""

    kind = "decision"
    decision: Decision


@dataclass(frozen=True)
class Remembered(Event):
    """An earlier run, as much of it as the search learns from."""

    kind = "memory"
    name: str
    metric: str
    mode: str
    best: float
    configs: dict[str, list[Any]]
    """For each flattened key that varied, every trial's value."""
    curves: list[list[float]]
    """Losses in no unit, at as many of `EARLIER_TIMES` as each trial reached."""
    moved: bool = False
    """It fixed a numeric setting, such as a model's width, at a value that this search lacks."""


@dataclass(frozen=True)
class TrialEvent(Event):
    trial: int


@dataclass(frozen=True)
class Bound(TrialEvent):
    """How a back end knows the trial. None leaves a field as it was."""

    kind = "bind"
    config: Config | None = None
    id: str | None = None
    name: str | None = None
    folder: str | None = None
    sample: Config | None = None


@dataclass(frozen=True)
class Added(Bound):
    kind = "trial"
    required: bool = False
    earlier: bool = False
    """Only in records of versions 1 and 2, where a warm start's trials were the run's too."""
    length: int | None = None
    unresolved: Any = None
    """The configuration with Tune's placeholders, as JSON, from which a restore makes it anew."""


@dataclass(frozen=True)
class Repeated(Bound):
    """It is one repeat of a configuration, and its `config` now says which."""

    kind = "repeat"
    first: int = 0
    """The configuration's first trial."""
    place: int = 0
    """Among the values of `repeat`."""


@dataclass(frozen=True)
class Requested(TrialEvent):
    """The user wants it to have a job, whatever its forecast."""

    kind = "request"


@dataclass(frozen=True)
class Assigned(TrialEvent):
    """It is to train up to step `stop`."""

    kind = "job"
    stop: int


@dataclass(frozen=True)
class Returned(TrialEvent):
    """Its job was given back undone."""

    kind = "return"
    failed: bool


@dataclass(frozen=True)
class Started(TrialEvent):
    """It was given a worker."""

    kind = "start"


@dataclass(frozen=True)
class Reported(TrialEvent):
    kind = "report"
    step: int
    value: float
    seconds: float | None = None
    result: dict[str, Any] | None = None
    """The report's other scalars."""
    charged: int | None = None
    """The steps that it cost: by default all since the last report, unless it is `earlier`."""
    running: float | None = None
    """Seconds since the last report, with set-up and repeated steps. By default `seconds`."""
    gpus: float | None = None


@dataclass(frozen=True)
class Measured(TrialEvent):
    """Scalars that came after its latest report, and belong to it."""

    kind = "metrics"
    step: int
    result: dict[str, Any]


@dataclass(frozen=True)
class Checkpointed(TrialEvent):
    kind = "checkpoint"
    step: int
    name: str
    """A folder inside the trial's."""


@dataclass(frozen=True)
class Discarded(TrialEvent):
    """The checkpoint of that step is deleted."""

    kind = "discard"
    step: int


@dataclass(frozen=True)
class Ended(TrialEvent):
    kind = "end"
    fate: Fate
    reason: str
    final: bool
    """If not, more budget may take it up again."""
    from_outside: bool = False
    """It failed for a cause that says nothing of its configuration, such as a lost node."""


@dataclass(frozen=True)
class Reopened(TrialEvent):
    """An end that was not final is withdrawn."""

    kind = "reopen"
