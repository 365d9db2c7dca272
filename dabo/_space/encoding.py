"""Configurations as rows of numbers, learned from a pool of them with no need for their domains."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dabo._space.literals import token

Config = Mapping[str, Any]
Leaf = float | str

MOST_LEVELS = 12
"""A key with more categories than this gets this many columns of hashed signs instead."""
LONGEST_LIST = 32
"""A longer list is one value, not one key for each item."""

# Categories that no user's string equals.
_NUMBER = "\0number"
_ABSENT = "\0absent"
_IDENTIFIER_NAME = re.compile(r"(^|[/_.])(seed|id|index|random_state)_*$", re.IGNORECASE)
_FEWEST_IDENTIFIERS = 8
_SETTLED_IDENTIFIERS = 100


def flatten(config: Config, tokens: dict[int, str] | None = None) -> dict[str, Leaf]:
    """Each leaf under its path (`model/layers/0`), as a finite number or as text.

    None and NaN are left out, like a key that is missing. `tokens` caches objects by their id.
    """
    flat: dict[str, Leaf] = {}
    _gather(config.items(), "", flat, {} if tokens is None else tokens)
    return flat


def _gather(items: Any, prefix: str, flat: dict[str, Leaf], tokens: dict[int, str]) -> None:
    for name, value in items:
        key = f"{prefix}{name}"
        kind = type(value)
        if kind is str or kind is int or (kind is float and value - value == 0):
            flat[key] = value
        elif kind is bool or kind is float:
            if value == value:
                flat[key] = str(value)
        elif isinstance(value, np.generic) and not isinstance(value.item(), np.generic):
            _gather([(name, value.item())], prefix, flat, {})
        elif kind in (list, tuple) and 0 < len(value) <= LONGEST_LIST:
            _gather(enumerate(value), key + "/", flat, tokens)
        elif isinstance(value, Mapping) and value:
            _gather(value.items(), key + "/", flat, tokens)
        elif value is not None:
            if id(value) not in tokens:
                tokens[id(value)] = token(value)
            flat[key] = tokens[id(value)]


class Encoder:
    """Numbers become their rank on [-0.5, 0.5]; categories become one-hot x 0.5, centred.

    Keys that are constant in the pool, or that name each configuration, get no column.
    """

    def __init__(self, configs: Sequence[Config]) -> None:
        rows = _flatten_all(configs)
        names = sorted(set().union(*rows))
        values = {name: [row.get(name, _ABSENT) for row in rows] for name in names}
        self._keys = {name: _Key(name, values[name]) for name in names}
        self._drop_repeated_conditions(values)
        self.keys = [name for name, key in self._keys.items() for _ in range(key.width)]
        """The flattened key behind each column."""
        self.one_hot = [flag for key in self._keys.values() for flag in key.one_hot]
        """Which columns say whether a key has one certain category."""

    def encode(self, configs: Sequence[Config]) -> np.ndarray:
        """float32 [configs, columns]. What the pool did not hold falls between or at 0."""
        rows = _flatten_all(configs)
        encoded = np.zeros((len(rows), len(self.keys)), np.float32)
        column = 0
        for name, key in self._keys.items():
            if key.width and rows:
                values = [row.get(name, _ABSENT) for row in rows]
                key.write(values, encoded[:, column : column + key.width])
                column += key.width
        return encoded

    def covers(self, config: Config) -> bool:
        """False if `config` has a new key or category, or a number beyond the pool's range."""
        row = flatten(config)
        return row.keys() <= self._keys.keys() and all(
            key.covers(row.get(name, _ABSENT)) for name, key in self._keys.items()
        )

    def _drop_repeated_conditions(self, values: dict[str, list[Leaf]]) -> None:
        """Ten keys that exist only for one optimiser must not make that choice count ten times."""
        conditional = [key for key in self._keys.values() if key.levels == {_NUMBER, _ABSENT}]
        if not conditional:
            return
        known = {
            tuple(value == level for value in values[key.name])
            for key in self._keys.values()
            if key.codes and _NUMBER not in key.levels
            for level in key.levels
        }
        for key in conditional:
            present = tuple(value != _ABSENT for value in values[key.name])
            absent = tuple(not flag for flag in present)
            if present in known or absent in known:
                key.codes = {}
            known.add(present)


class _Key:
    """One key's columns: a rank if it holds several numbers, then a code for its category.

    Being a number, and being absent, are categories too, which serves mixed and conditional keys.
    """

    def __init__(self, name: str, values: list[Leaf]) -> None:
        self.name = name
        distinct = set(values)
        self.levels = {value for value in distinct if isinstance(value, str)}
        self.numbers = np.sort(np.array(list(distinct - self.levels), dtype=float))
        self.present = len(values) - (values.count(_ABSENT) if _ABSENT in self.levels else 0)
        named = len(distinct) if _IDENTIFIER_NAME.search(name) else len(self.levels)
        self.identifier = self.present >= _FEWEST_IDENTIFIERS and named > 0.9 * self.present
        if len(self.numbers):
            self.levels.add(_NUMBER)
        self.ranked = len(self.numbers) > 1 and not self.identifier
        self.ranks = (np.arange(len(self.numbers)) + 0.5) / max(len(self.numbers), 1) - 0.5
        self.codes = {} if self.identifier else _codes(sorted(self.levels))

    @property
    def width(self) -> int:
        return self.ranked + len(next(iter(self.codes.values()), ()))

    @property
    def one_hot(self) -> list[bool]:
        return [i >= self.ranked and len(self.levels) <= MOST_LEVELS for i in range(self.width)]

    def write(self, values: list[Leaf], columns: np.ndarray) -> None:
        if self.ranked:
            numbers = np.array([np.nan if type(value) is str else value for value in values], float)
            ranks = np.interp(numbers, self.numbers, self.ranks, left=-0.5, right=0.5)
            ranks[np.isnan(numbers)] = 0
            columns[:, 0] = ranks
        if self.codes:
            levels = [value if isinstance(value, str) else _NUMBER for value in values]
            codes = [self.codes.get(level) or self._unseen(level) for level in levels]
            columns[:, int(self.ranked) :] = codes

    def _unseen(self, level: str) -> list[float]:
        if len(self.levels) > MOST_LEVELS:
            return _hashed(level)
        return [0.0] * (self.width - self.ranked)

    def covers(self, value: Leaf) -> bool:
        if self.identifier:
            # In a small pool, a choice among many looks the same until its values repeat.
            if self.present >= _SETTLED_IDENTIFIERS:
                return True
        elif isinstance(value, str) and len(self.levels) > MOST_LEVELS:
            return True
        if isinstance(value, str):
            return value in self.levels
        return len(self.numbers) > 0 and bool(self.numbers[0] <= value <= self.numbers[-1])


def _codes(levels: list[str]) -> dict[str, list[float]]:
    if len(levels) < 2:
        return {}
    if len(levels) > MOST_LEVELS:
        return {level: _hashed(level) for level in levels}
    columns = levels[1:] if len(levels) == 2 else levels
    centre = 0.5 / len(levels)
    return {level: [0.5 * (level == column) - centre for column in columns] for level in levels}


def _hashed(level: str) -> list[float]:
    """Random signs, sized so that two categories lie as far apart, on average, as one-hot ones."""
    digest = hashlib.blake2b(level.encode(errors="replace"), digest_size=MOST_LEVELS).digest()
    size = 0.5 / MOST_LEVELS**0.5
    return [size if byte & 1 else -size for byte in digest]


def _flatten_all(configs: Sequence[Config]) -> list[dict[str, Leaf]]:
    tokens: dict[int, str] = {}
    return [flatten(config, tokens) for config in configs]
