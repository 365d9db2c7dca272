"""The domains of an offered space: each can widen, and writes itself as Python."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from dabo._space.domains import CONTAINERS, entries, is_number, like
from dabo.policy import Floats
from dabo.report.snippets import Code, as_code

Side = Literal["low", "high"]

MOST_OPTIONS = 32
_MOST_FACTOR, _MOST_WHOLE_FACTOR = 100, 4
"""By which a logarithmic range widens. A whole number is often a size, and costs compute."""


class Domain(Code):
    """Any other part of a space is a dict, list or tuple of parts, or a constant."""

    def places(self, values: Sequence[Any]) -> Floats | None:
        """On [0, 1], if it is a range of numbers."""
        return None

    def at(self, place: float) -> float:
        """The inverse of `places`."""
        raise NotImplementedError

    def widened(self, side: Side) -> "Domain":
        return self


@dataclass(frozen=True, repr=False)
class Fixed(Domain):
    """One that stays as it is."""

    source: str

    def __repr__(self) -> str:
        return self.source


@dataclass(frozen=True, repr=False)
class Choice(Domain):
    options: list[Any]
    grid: bool = False

    @property
    def _levels(self) -> list[Any]:
        return sorted(set(self.options)) if all(map(is_number, self.options)) else []

    def places(self, values: Sequence[Any]) -> Floats | None:
        if len(levels := self._levels) < 3:
            return None
        return np.interp(np.array(values, float), levels, np.linspace(0, 1, len(levels)))

    def at(self, place: float) -> float:
        return self._levels[round(place * (len(self._levels) - 1))]

    def widened(self, side: Side) -> "Choice":
        # Many or repeated options stand for a distribution, which one more would not widen.
        if not len(levels := self._levels) == len(self.options) <= MOST_OPTIONS:
            return self
        edge, inner = (levels[0], levels[1]) if side == "low" else (levels[-1], levels[-2])
        gaps = np.diff(levels)
        log = levels[0] > 0 and gaps[-1] > (1.1 if levels[-1] >= 8 * levels[0] else 1.4) * gaps[0]
        step = min(integer_step(levels), 1 if log else math.inf)
        level = beyond(edge, inner, log, int(step))
        return self if level in levels else replace(self, options=sorted([*self.options, level]))

    def __repr__(self) -> str:
        return f"tune.{'grid_search' if self.grid else 'choice'}({as_code(self.options)})"


@dataclass(frozen=True, repr=False)
class Interval(Domain):
    low: Any
    high: Any
    log: bool
    step: Any = 0
    """An int for whole numbers, a float for rounded ones, and else 0."""

    @classmethod
    def around(cls, values: Sequence[Any]) -> "Interval":
        seen = cls(min(values), max(values), is_logarithmic(values), integer_step(values))
        if seen.step:
            return seen
        slack = min(3 / len(values), 0.15)  # n draws fall short of a bound by about 1 / n
        low, high = _roundest(seen.low, seen.at(-slack)), _roundest(seen.high, seen.at(1 + slack))
        return cls(low, high, seen.log)

    def at(self, place: float) -> float:
        low, high = self.low, self.high
        return low * (high / low) ** place if self.log else low + place * (high - low)

    def places(self, values: Sequence[Any]) -> Floats | None:
        ends = np.array([self.low, self.high], float)
        warp, numbers = np.log if self.log else np.asarray, np.array(values, float).clip(*ends)
        return np.interp(warp(numbers), warp(ends), [0, 1]) if self.low < self.high else None

    def widened(self, side: Side) -> "Interval":
        edge, far = (self.low, self.high) if side == "low" else (self.high, self.low)
        inner = far if self.log and not self.step else self.at(0.5)
        bound = beyond(edge, inner, self.log, self.step)
        return replace(self, low=bound) if side == "low" else replace(self, high=bound)

    def __repr__(self) -> str:
        log = "log" * self.log
        if not self.step:
            return f"tune.{log}uniform({self.low}, {self.high})"
        if isinstance(self.step, float):
            return f"tune.q{log}uniform({self.low}, {self.high}, {self.step})"
        if self.step > 1:
            return f"tune.q{log}randint({self.low}, {self.high}, {self.step})"
        return f"tune.{log}randint({self.low}, {self.high + 1})"


@dataclass(frozen=True, repr=False)
class Conditional(Domain):
    """A part that depends on another key's value. The last branch takes any other."""

    path: tuple[Any, ...]
    branches: list[tuple[list[Any], Any]]

    def __repr__(self) -> str:
        *tested, (_, otherwise) = self.branches
        last = as_code(_drawn(otherwise))
        cases = (
            f"{as_code(_drawn(part))} if {lookup(self.path)} "
            + (f"== {as_code(values[0])}" if len(values) == 1 else f"in {as_code(values)}")
            for values, part in tested
        )
        return f"tune.sample_from(lambda config: {' else '.join([*cases, last])})"


def _drawn(part: Any) -> Any:
    """Tune takes what a function returns for a value."""
    if type(part) in CONTAINERS:
        return like(part, map(_drawn, entries(part).values()))
    if isinstance(part, Choice):
        part = Choice(_drawn(part.options))
    return Fixed(f"{part!r}.sample()") if isinstance(part, Domain) else part


def lookup(path: tuple[Any, ...]) -> str:
    return "config" + "".join(f"[{as_code(name)}]" for name in path)


def is_logarithmic(values: Sequence[float]) -> bool:
    """Whether they are likelier to be drawn evenly by their logarithm than evenly."""
    numbers = np.unique(np.array(values, float))
    low, high, expected = numbers[0], numbers[-1], len(numbers) / 50
    if not 0 < 4 * low <= high:
        return False
    # A searcher may crowd the top of the range, but its first draws still show at the bottom.
    crowded = np.count_nonzero(numbers < high / 50) > 1 + expected + 2.5 * expected**0.5
    return bool(crowded or np.log(numbers).mean() < math.log((high - low) / math.log(high / low)))


def integer_step(values: Sequence[Any]) -> int:
    """What all are multiples of, or 0 if they are not integers."""
    return math.gcd(*values) if all(isinstance(v, int | np.integer) for v in values) else 0


def beyond(edge: float, inner: float, log: bool, step: float) -> float:
    """`inner` mirrored in `edge`. It never crosses 0, nor a fraction 1: those are often limits."""
    most = _MOST_WHOLE_FACTOR if step else _MOST_FACTOR
    bound = edge * min(max(edge / inner, 1 / most), most) if log else 2 * edge - inner
    if inner > edge >= 0 and (step or not log):
        bound = max(bound, edge / 10, min(edge, step))
    elif inner < edge <= 0:
        bound = min(bound, edge / 10)
    elif 0 <= inner < edge < 1 + (edge == 1 and not log) and not (step and isinstance(step, int)):
        bound = min(bound, 1 if log and edge < 0.5 else (1 + edge) / 2)
    if not step:
        return _roundest(bound, bound + (edge - bound) / 4)
    multiple = edge + math.trunc(round((bound - edge) / step, 9)) * step
    return multiple if isinstance(step, int) else float(f"{multiple:.12g}")


def _roundest(near: float, far: float) -> float:
    """The number with the fewest digits between the two, and of those the closest to `near`."""
    near = float(f"{near:.12g}")  # a tenth of 1e-05 is not quite 1e-06
    if near == float(f"{near:.1g}"):
        return near
    largest = math.ceil(math.log10(max(abs(near), abs(far)) or 1))
    for power in range(largest, largest - 12, -1):
        multiple = (math.ceil if far > near else math.floor)(round(near / 10**power, 9))
        if min(near, far) <= (rounded := float(f"{multiple}e{power}")) <= max(near, far):
            return rounded
    return float(near)
