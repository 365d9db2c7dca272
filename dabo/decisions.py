"""What a study hands out: jobs to run, and the record of why."""

from dataclasses import dataclass
from typing import Any, Literal

Action = Literal["start", "continue", "resume", "pause", "kill", "finish"]


@dataclass(frozen=True)
class Job:
    """Train `trial` from step `start + 1` up to and including step `stop`."""

    trial: int
    config: dict[str, Any]
    start: int
    stop: int


@dataclass(frozen=True)
class Decision:
    """One verdict on one trial. Values are in the metric's units; None means not forecast."""

    trial: int
    action: Action
    reason: str
    step: int
    """The trial's progress when the decision was made."""
    spent: int
    """Steps charged to the budget by then, over all trials."""
    stop: int | None = None
    """Where the job ends, if the decision hands one out."""
    horizon: int | None = None
    """The step by which the trial was asked to pass `threshold`."""
    threshold: float | None = None
    chance: float | None = None
    """Probability of passing `threshold` by `horizon`."""
    forecast: tuple[float, float, float] | None = None
    """The 5%, 50% and 95% quantiles of the trial's value at `horizon`."""
    task_difficulty: float | None = None
    config_difficulty: float | None = None
    """Norms of the difficulty descriptor's parts, from 1 (easy) to 8 (hard)."""
