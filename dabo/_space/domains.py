"""Moves a value of a search space a little, and counts values, which Tune's domains cannot do.

A space is a tree of plain dicts, lists and tuples. Its leaves are constants and the classes here.
A sample is a move from nowhere. It has Tune's distribution, and costs less than `Domain.sample`.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from numbers import Real
from statistics import NormalDist
from typing import Any

from numpy.random import Generator

from dabo._space.literals import token
from dabo.errors import DaboError

MOST_GRID_CELLS = 1_000_000
CONTAINERS = (dict, list, tuple)
MISSING = object()


@dataclass
class Number:
    """A numeric domain, laid on [0, 1] evenly, by its logarithm, or by a normal distribution.

    A float is rounded to a multiple of `step`. With `integer`, the bounds count steps from
    `origin`, and a count is rounded down.
    """

    low: Any = -math.inf
    high: Any = math.inf
    log: bool = False
    step: Any = None
    integer: bool = False
    normal: NormalDist | None = None
    origin: Any = 0

    def draw(self, rng: Generator, old: Any, strength: float) -> float:
        if not is_number(old):
            return self._at(rng.random())
        # Starting anywhere among the values that round to this one lets a coarse domain move.
        if self.integer:
            old = self._count(old) + rng.random()
        elif self.step:
            old += self.step * (rng.random() - 0.5)
        return self._at(_move(self._unit(old), rng, strength))

    def _unit(self, value: float) -> float:
        low, high = self.low, self.high
        if self.normal:
            return self.normal.cdf(float(value))
        if not low < value < high:
            return float(value > low)
        return math.log(value / low, high / low) if self.log else (value - low) / (high - low)

    def _at(self, unit: float) -> float:
        low, high = self.low, self.high
        if self.normal:
            value = self.normal.inv_cdf(min(max(unit, 1e-9), 1 - 1e-9))
        else:
            value = float(low * (high / low) ** unit if self.log else low + unit * (high - low))
        if self.integer:
            return self._after(min(max(math.floor(value), low), high - 1))
        if self.step:  # Twelve digits turn 0.30000000000000004 into 0.3.
            value = float(f"{round(value / self.step) * self.step:.12g}")
        return min(max(value, low), high)

    def _count(self, value: float) -> int:
        return round((value - self.origin) / self.step)

    def _after(self, count: int) -> float:
        if isinstance(self.step, float):
            return float(Decimal(str(self.origin)) + count * Decimal(str(self.step)))
        return self.origin + count * self.step

    def holds(self, value: float) -> bool:
        if self.integer:
            count = self._count(value)
            return self.low <= count < self.high and self._after(count) == value
        return self.low <= value <= self.high

    def size(self) -> int | None:
        width = self.high - self.low
        if self.integer:
            return width
        if self.step and not self.normal:
            return round(width / self.step) + 1
        return None if width else 1


@dataclass
class Categorical:
    """`tune.choice` or `tune.grid_search`. Each option is a tree."""

    options: list[Any]
    grid: bool

    @cached_property
    def _ordered(self) -> list[Any]:
        return sorted(set(self.options)) if all(map(is_number, self.options)) else []

    def draw(self, rng: Generator, old: Any, strength: float) -> Any:
        if is_number(old) and (count := len(self._ordered)):
            index = min(range(count), key=lambda i: abs(self._ordered[i] - old))
            unit = _move((index + rng.random()) / count, rng, strength)
            return self._ordered[min(int(unit * count), count - 1)]
        if old is not MISSING and not redraws(rng, strength):
            for option in self.options:
                if holds(option, old):
                    return draw(option, rng, old, strength)
        return draw(self.options[int(rng.random() * len(self.options))], rng)


@dataclass(eq=False)
class Derived:
    """`tune.sample_from`. A copy stands for its value until the rest has been drawn."""

    function: Callable[[Any], Any]
    path: str
    old: Any = MISSING

    def draw(self, rng: Generator, old: Any, strength: float) -> "Derived":
        return replace(self, old=old)


_NODES = (*CONTAINERS, Number, Categorical)


def draw(tree: Any, rng: Generator, old: Any = MISSING, strength: float = 0.0) -> Any:
    """A valid value near `old`, which may itself be anything. With no `old`, a sample."""
    if type(tree) in CONTAINERS:
        olds = {} if old is MISSING else entries(old)
        parts = entries(tree).items()
        return like(
            tree, [draw(part, rng, olds.get(key, MISSING), strength) for key, part in parts]
        )
    return tree.draw(rng, old, strength) if type(tree) in (Number, Categorical, Derived) else tree


def holds(tree: Any, value: Any) -> bool:
    """Whether `value` is one that `tree` can give."""
    if tree is value or isinstance(tree, Derived):
        return True
    if isinstance(tree, Categorical):
        return any(holds(option, value) for option in tree.options)
    if isinstance(tree, Number):
        return is_number(value) and tree.holds(value)
    if type(tree) in CONTAINERS:
        items = entries(value)
        return same_keys(tree, value) and all(holds(tree[key], items[key]) for key in items)
    if (is_number(tree) and is_number(value)) or type(tree) is type(value) is str:
        return bool(tree == value)
    return value is not MISSING and token(tree) == token(value)


def size(tree: Any) -> int | None:
    """The number of distinct values; None with a continuous domain or a function."""
    if isinstance(tree, Number | Derived):
        return tree.size() if isinstance(tree, Number) else None
    if isinstance(tree, Categorical):
        distinct = {(repr if type(o) in _NODES else token)(o): o for o in tree.options}
        sizes = [size(option) for option in distinct.values()]
        return None if None in sizes else sum(filter(None, sizes))
    sizes = [size(part) for part in entries(tree).values()] if type(tree) in CONTAINERS else []
    return None if None in sizes else math.prod(filter(None, sizes))


def cells(tree: Any) -> list[Any]:
    """`tree` once for each grid cell, with its grids fixed."""
    if isinstance(tree, Categorical) and tree.grid:
        return [cell for option in tree.options for cell in cells(option)]
    if type(tree) not in CONTAINERS:
        return [tree]
    axes = [cells(part) for part in entries(tree).values()]
    if (count := math.prod(map(len, axes))) > MOST_GRID_CELLS:
        raise DaboError(
            f"the grid has {count:,} cells, over the limit of {MOST_GRID_CELLS:,}: "
            "use tune.choice in place of tune.grid_search"
        )
    return [like(tree, cell) for cell in itertools.product(*axes)]


def leaves(tree: Any, within_choices: bool = True) -> Iterator[Any]:
    if within_choices and isinstance(tree, Categorical):
        tree = tree.options
    if type(tree) in CONTAINERS:
        for part in entries(tree).values():
            yield from leaves(part, within_choices)
    else:
        yield tree


def entries(value: Any) -> Mapping[Any, Any]:
    """The items of a dict, list or tuple by key or index; anything else has none."""
    if isinstance(value, dict | Mapping):
        return value
    return dict(enumerate(value)) if isinstance(value, list | tuple) else {}


def like(container: Any, values: Iterable[Any]) -> Any:
    """A dict, list or tuple with the keys of `container`."""
    kind = type(container)
    return dict(zip(container, values, strict=True)) if kind is dict else kind(values)


def copied(value: Any) -> Any:
    """With containers of its own. Live objects are shared."""
    return like(value, map(copied, entries(value).values())) if type(value) in CONTAINERS else value


def same_keys(container: Any, value: Any) -> bool:
    kinds = Mapping if type(container) is dict else (list, tuple)
    return isinstance(value, kinds) and entries(value).keys() == entries(container).keys()


def redraws(rng: Generator, strength: float) -> bool:
    """Whether to draw an unordered value afresh: it then changes about as often as a coarse one."""
    return rng.random() < 2 * strength


def is_number(value: Any) -> bool:
    kind = type(value)
    real = kind in (float, int) or (kind not in (str, bool, object) and isinstance(value, Real))
    return real and math.isfinite(value)


def _move(unit: float, rng: Generator, strength: float) -> float:
    """A normal step, reflected at 0 and 1 so that values do not pile up on the bounds."""
    return 1 - abs((unit + strength * rng.standard_normal()) % 2 - 1)
