"""The parts of a search space. Each draws a value, and moves a given one a little."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from statistics import NormalDist
from typing import Any

from numpy.random import Generator

from dabo.errors import DaboError
from dabo.literals import token

MOST_GRID_CELLS = 1_000_000
MISSING = object()


class Domain:
    def sample(self, rng: Generator) -> Any:
        raise NotImplementedError

    def perturb(self, value: Any, rng: Generator, strength: float) -> Any:
        """A valid value near `value`, which may itself be anything."""
        return self.sample(rng)

    def holds(self, value: Any) -> bool:
        return True

    def size(self) -> int | None:
        return None

    def cells(self) -> list["Domain"]:
        """This domain once for each grid cell, with its grids fixed."""
        return [self]


@dataclass
class Constant(Domain):
    value: Any

    def sample(self, rng: Generator) -> Any:
        return self.value

    def holds(self, value: Any) -> bool:
        if value is self.value:
            return True
        if _is_number(value) and _is_number(self.value):
            return bool(value == self.value)
        if type(value) is str and type(self.value) is str:
            return value == self.value
        return token(value) == token(self.value)

    def size(self) -> int:
        return 1


@dataclass
class Uniform(Domain):
    """Floats from `low` to `high`, rounded to multiples of `step` if there is one."""

    low: float
    high: float
    log: bool = False
    step: float | None = None

    def sample(self, rng: Generator) -> float:
        return self._at(rng.random())

    def perturb(self, value: Any, rng: Generator, strength: float) -> float:
        if not _is_number(value):
            return self.sample(rng)
        # Starting anywhere among the values that round to this one lets a coarse domain move.
        spread = self.step * (rng.random() - 0.5) if self.step else 0
        unit = _to_unit(value + spread, self.low, self.high, self.log)
        return self._at(_move(unit, rng, strength))

    def _at(self, unit: float) -> float:
        value = _quantise(_from_unit(unit, self.low, self.high, self.log), self.step)
        return min(max(value, self.low), self.high)

    def holds(self, value: Any) -> bool:
        return _is_number(value) and self.low <= value <= self.high

    def size(self) -> int | None:
        if self.step:
            return round((self.high - self.low) / self.step) + 1
        return 1 if self.low == self.high else None


@dataclass
class Integers(Domain):
    """`step` times each of the integers from `first` to `last`."""

    first: int
    last: int
    log: bool = False
    step: int = 1

    def sample(self, rng: Generator) -> int:
        return self._at(rng.random())

    def perturb(self, value: Any, rng: Generator, strength: float) -> int:
        if not _is_number(value):
            return self.sample(rng)
        unit = _to_unit(value // self.step + rng.random(), self.first, self.last + 1, self.log)
        return self._at(_move(unit, rng, strength))

    def _at(self, unit: float) -> int:
        index = math.floor(_from_unit(unit, self.first, self.last + 1, self.log))
        return min(max(index, self.first), self.last) * self.step

    def holds(self, value: Any) -> bool:
        return _is_number(value) and value % self.step == 0 and self._within(value / self.step)

    def _within(self, index: float) -> bool:
        return self.first <= index <= self.last

    def size(self) -> int:
        return self.last - self.first + 1


@dataclass
class Normal(Domain):
    mean: float
    deviation: float
    step: float | None = None

    def sample(self, rng: Generator) -> float:
        return _quantise(self.mean + self.deviation * rng.standard_normal(), self.step)

    def perturb(self, value: Any, rng: Generator, strength: float) -> float:
        if not _is_number(value):
            return self.sample(rng)
        normal = NormalDist(self.mean, self.deviation)
        spread = self.step * (rng.random() - 0.5) if self.step else 0
        unit = _move(normal.cdf(float(value) + spread), rng, strength)
        return _quantise(normal.inv_cdf(min(max(unit, 1e-9), 1 - 1e-9)), self.step)

    def holds(self, value: Any) -> bool:
        return _is_number(value)


@dataclass
class Choice(Domain):
    options: list[Domain]
    grid: bool = False
    _numbers: list[Any] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        values = [option.value if isinstance(option, Constant) else None for option in self.options]
        self._numbers = sorted(set(values)) if all(map(_is_number, values)) else []

    def sample(self, rng: Generator) -> Any:
        return self.options[int(rng.random() * len(self.options))].sample(rng)

    def perturb(self, value: Any, rng: Generator, strength: float) -> Any:
        if self._numbers and _is_number(value):
            count = len(self._numbers)
            index = min(range(count), key=lambda i: abs(self._numbers[i] - value))
            unit = _move((index + rng.random()) / count, rng, strength)
            return self._numbers[min(int(unit * count), count - 1)]
        if not redraws(rng, strength):
            for option in self.options:
                if option.holds(value):
                    return option.perturb(value, rng, strength)
        return self.sample(rng)

    def holds(self, value: Any) -> bool:
        return any(option.holds(value) for option in self.options)

    def size(self) -> int | None:
        distinct = {
            token(option.value) if isinstance(option, Constant) else repr(option): option.size()
            for option in self.options
        }
        return None if None in distinct.values() else sum(filter(None, distinct.values()))

    def cells(self) -> list[Domain]:
        return [cell for option in self.options for cell in option.cells()] if self.grid else [self]


@dataclass
class Group(Domain):
    """A dict, or a list or tuple with its items under their index."""

    kind: type
    parts: dict[Any, Domain]

    def sample(self, rng: Generator) -> Any:
        return self._pack({key: part.sample(rng) for key, part in self.parts.items()})

    def perturb(self, value: Any, rng: Generator, strength: float) -> Any:
        old = entries(value)
        moved = {
            key: part.perturb(old.get(key, MISSING), rng, strength)
            for key, part in self.parts.items()
        }
        return self._pack(moved)

    def _pack(self, values: dict[Any, Any]) -> Any:
        return values if self.kind is dict else self.kind(values.values())

    def holds(self, value: Any) -> bool:
        items = entries(value)
        return (
            isinstance(value, Mapping if self.kind is dict else list | tuple)
            and items.keys() == self.parts.keys()
            and all(part.holds(items[key]) for key, part in self.parts.items())
        )

    def size(self) -> int | None:
        sizes = [part.size() for part in self.parts.values()]
        return None if None in sizes else math.prod(filter(None, sizes))

    def cells(self) -> list[Domain]:
        axes = [part.cells() for part in self.parts.values()]
        if (count := math.prod(map(len, axes))) > MOST_GRID_CELLS:
            raise DaboError(
                f"the grid has {count:,} cells, over the limit of {MOST_GRID_CELLS:,}: "
                "use tune.choice in place of tune.grid_search"
            )
        if all(axis[0] is part for axis, part in zip(axes, self.parts.values(), strict=True)):
            return [self]
        return [
            replace(self, parts=dict(zip(self.parts, cell, strict=True)))
            for cell in itertools.product(*axes)
        ]


@dataclass
class Derived(Domain):
    """`tune.sample_from`. It is its own sample, until the rest of the configuration is known."""

    function: Callable[[Any], Any]
    path: str

    def sample(self, rng: Generator) -> "Derived":
        return self


def entries(value: Any) -> Mapping[Any, Any]:
    """The items of a dict, list or tuple by key or index; anything else has none."""
    if isinstance(value, dict | Mapping):
        return value
    return dict(enumerate(value)) if isinstance(value, list | tuple) else {}


def redraws(rng: Generator, strength: float) -> bool:
    """Whether to draw an unordered value afresh: it then changes about as often as a coarse one."""
    return rng.random() < 2 * strength


def _is_number(value: Any) -> bool:
    kind = type(value)
    real = kind is float or kind is int or (kind not in (str, bool) and isinstance(value, Real))
    return real and math.isfinite(value)


def _move(unit: float, rng: Generator, strength: float) -> float:
    """A normal step, reflected at 0 and 1 so that values do not pile up on the bounds."""
    return 1 - abs((unit + strength * rng.standard_normal()) % 2 - 1)


def _to_unit(value: float, low: float, high: float, log: bool) -> float:
    if value <= low or value >= high:
        return float(value > low)
    return math.log(value / low) / math.log(high / low) if log else (value - low) / (high - low)


def _from_unit(unit: float, low: float, high: float, log: bool) -> float:
    return float(low * (high / low) ** unit if log else low + unit * (high - low))


def _quantise(value: float, step: float | None) -> float:
    # Twelve digits turn 0.30000000000000004 into 0.3.
    return float(f"{round(value / step) * step:.12g}") if step else value
