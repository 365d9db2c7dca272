"""A table's rows as points in a box, for methods that propose their own configurations."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dabo.benchmarks.data.table import Table

Point = dict[str, Any]
LOG_RATIO = 50
"""An undeclared range that spans this factor or more is taken as logarithmic."""


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False
    integer: bool = False

    def admit(self, value: Any) -> float:
        """The nearest value inside the range. A missing one sits at its low end."""
        number = min(max(value, self.low), self.high) if _is_number(value) else self.low
        return round(number) if self.integer else float(number)

    def coordinates(self, value: float) -> list[float]:
        warp = math.log if self.log else float
        return [(warp(value) - warp(self.low)) / (warp(self.high) - warp(self.low))]


@dataclass(frozen=True)
class Categories:
    choices: tuple[str, ...]

    def admit(self, value: Any) -> str:
        return str(value)

    def coordinates(self, value: str) -> list[float]:
        """One-hot, scaled so that two choices are as far apart as the ends of a range."""
        return [math.sqrt(0.5) * (value == choice) for choice in self.choices]


class Box:
    """The dimensions that vary in a table, and the rows that no proposal has claimed yet."""

    def __init__(self, table: Table) -> None:
        configs = table.configs
        self.dimensions: dict[str, Range | Categories] = {}
        for key in dict.fromkeys(key for config in configs for key in config):
            values = [config.get(key) for config in configs]
            if key in table.space:
                self.dimensions[key] = _declared(table.space[key])
            elif len({str(value) for value in values}) > 1:
                self.dimensions[key] = _inferred(values)
        self.points: list[Point] = [
            {key: dimension.admit(config.get(key)) for key, dimension in self.dimensions.items()}
            for config in configs
        ]
        self.coordinates = np.array([self.locate(point) for point in self.points])
        self._claimed = np.zeros(len(configs), dtype=bool)

    @property
    def exhausted(self) -> bool:
        return bool(self._claimed.all())

    def claim_nearest(self, point: Point) -> int:
        distances = np.square(self.coordinates - self.locate(point)).sum(axis=1)
        row = int(np.where(self._claimed, np.inf, distances).argmin())
        self._claimed[row] = True
        return row

    def locate(self, point: Point) -> list[float]:
        return [
            coordinate
            for key, dimension in self.dimensions.items()
            for coordinate in dimension.coordinates(point[key])
        ]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _declared(spec: Mapping[str, Any]) -> Range | Categories:
    if "choices" in spec:
        return Categories(tuple(map(str, spec["choices"])))
    return Range(spec["low"], spec["high"], spec.get("log", False), spec.get("int", False))


def _inferred(values: Sequence[Any]) -> Range | Categories:
    present = [value for value in values if value is not None]
    if not all(map(_is_number, present)) or len(set(present)) < 3:
        return Categories(tuple(sorted({str(value) for value in values})))
    low, high = min(present), max(present)
    integer = all(isinstance(value, int) for value in present)
    return Range(low, high, log=low > 0 and high / low >= LOG_RATIO, integer=integer)
