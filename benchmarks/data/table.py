"""A task as a table of recorded runs, and the regret of a value on it."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dabo.errors import DaboError


@dataclass(frozen=True, eq=False)
class Row:
    """One run: its value, and where known its seconds, at steps 1, 2, ..."""

    config: dict[str, Any]
    curve: np.ndarray
    seconds: np.ndarray | None = None

    @classmethod
    def recorded(
        cls,
        config: dict[str, Any],
        values: ArrayLike | Sequence[float | None] | None,
        *,
        seconds: ArrayLike | None = None,
    ) -> "Row":
        """End a raw record as a replay shows it: with one NaN at the first missing step, if any."""
        curve = np.array([] if values is None else values, dtype=float)
        finite = np.isfinite(curve)
        if not curve.size or not finite.all():
            curve = np.append(curve[: _count_leading(finite)], np.nan)
        return cls(config, curve, None if seconds is None else _step_times(seconds, len(curve)))

    @property
    def diverged(self) -> bool:
        return bool(np.isnan(self.curve[-1]))

    def seconds_of(self, step: int) -> float:
        return 1.0 if self.seconds is None else float(self.seconds[step - 1])


def mark_diverged(runs: Sequence[tuple[Row, bool]]) -> list[Row]:
    """Give each run that is known to have diverged a NaN at its first missing step, if any."""
    longest = max(len(row.curve) for row, _ in runs)
    return [
        Row.recorded(row.config, np.append(row.curve, np.nan), seconds=row.seconds)
        if diverged and len(row.curve) < longest
        else row
        for row, diverged in runs
    ]


def _count_leading(flags: np.ndarray) -> int:
    return int(np.logical_and.accumulate(flags).sum())


def _step_times(recorded: ArrayLike, length: int) -> np.ndarray | None:
    """One time for each step. A step with no usable time takes the run's median."""
    seconds = np.array(recorded, dtype=float)[:length]
    seconds = np.pad(seconds, (0, length - len(seconds)))
    usable = np.isfinite(seconds) & (seconds > 0)
    return np.where(usable, seconds, np.median(seconds[usable])) if usable.any() else None


@dataclass(frozen=True, eq=False)
class Table:
    """The runs of one task. Build it with `Table.of`."""

    name: str
    mode: str
    rows: tuple[Row, ...]
    space: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Declared ranges, for peers that propose configurations. Other keys are inferred."""
    tuning: bool = False
    """Whether design choices were tried on this task."""
    ends_only: bool = False
    """Whether a run is worth its last value, and not its best."""

    @classmethod
    def of(cls, name: str, mode: str, rows: Iterable[Row], **details: Any) -> "Table":
        """Check the runs, and count duplicates once."""
        if mode not in ("min", "max"):
            raise DaboError(f"task {name!r} has mode {mode!r}: it must be 'min' or 'max'")
        unique = tuple({_identity(row): row for row in rows}.values())
        if not any(np.isfinite(row.curve[0]) for row in unique):
            raise DaboError(f"task {name!r} has no run with a finite value to replay")
        return cls(name, mode, unique, **details)

    @property
    def configs(self) -> list[dict[str, Any]]:
        return [row.config for row in self.rows]

    @property
    def sign(self) -> int:
        """Multiply a value by this so that lower is better."""
        return 1 if self.mode == "min" else -1

    @cached_property
    def max_t(self) -> int:
        return max(len(row.curve) for row in self.rows)

    @cached_property
    def length_key(self) -> str | None:
        """The hyperparameter that sets each run's length, such as `epochs`, if there is one."""
        whole = [row for row in self.rows if not row.diverged]
        if len({len(row.curve) for row in whole}) < 2:
            return None
        keys = [k for k in whole[0].config if all(r.config.get(k) == len(r.curve) for r in whole)]
        return next((key for key in keys if all(key in row.config for row in self.rows)), None)

    @cached_property
    def best_losses(self) -> np.ndarray:
        """What each row is worth, turned so that lower is better; infinity if it has no value."""
        counted = (row.curve[-1:] if self.ends_only else row.curve for row in self.rows)
        return np.array([np.fmin.reduce(self.sign * each, initial=np.inf) for each in counted])

    def regret(self, values: ArrayLike) -> np.ndarray:
        """Regret after each value seen: 0 at the table's best, 1 at the median row's or worse."""
        losses = self.best_losses
        best = losses.min()
        # Where most runs diverge at once the median is infinite: the worst finite run stands in.
        typical = min(np.median(losses), losses[np.isfinite(losses)].max())
        seen = np.nan_to_num(self.sign * np.asarray(values, dtype=float), nan=np.inf, posinf=np.inf)
        gap = np.minimum.accumulate(seen) - best
        if typical == best:
            return (gap > 0).astype(float)
        return np.minimum(gap / (typical - best), 1.0)

    def sample(self, size: int, rng: np.random.Generator) -> "Table":
        """A random pool of rows, as a task of its own."""
        chosen = rng.permutation(len(self.rows))[:size]
        if not np.isfinite(self.best_losses[chosen]).any():
            chosen[0] = rng.choice(np.flatnonzero(np.isfinite(self.best_losses)))
        return replace(self, rows=tuple(self.rows[index] for index in chosen))

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever a replay on this table could."""
        digest = hashlib.sha256(json.dumps([self.name, self.mode, self.space]).encode())
        for row in self.rows:
            digest.update(_identity(row))
            digest.update(b"" if row.seconds is None else row.seconds.tobytes())
        return digest.hexdigest()


def _identity(row: Row) -> bytes:
    return json.dumps(row.config, sort_keys=True, default=repr).encode() + row.curve.tobytes()
