"""A run's space as a tree of `ranges`: as declared, and else as the trials' values suggest."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from dabo._history.events import Added
from dabo._history.repeats import without_key
from dabo._space import literals
from dabo._space.domains import MISSING, entries, is_number
from dabo._space.encoding import MOST_LEVELS
from dabo.record import Record
from dabo.report.ranges import MOST_OPTIONS, Choice, Conditional, Domain, Fixed, Interval, lookup
from dabo.report.snippets import as_code, is_writable

Path = tuple[Any, ...]
Node = Mapping[str, Any]
"""A part of what `Space.to_json` gives."""

_TUNE_FUNCTION, _TUNE_OBJECT = "__fn_ph", "__ref_ph"
"""Tune swaps functions and other objects for tuples that begin with these."""
_FEWEST_IN_A_BRANCH = 2


class SpaceTree:
    def __init__(self, record: Record) -> None:
        repeat, trials = record.settings.repeat, [t for t in record.trials if not t.earlier]
        self._configs = [without_key(t.config, repeat[0]) if repeat else t.config for t in trials]
        self._objects = _objects_by_placeholder(record)
        self._columns: dict[Path, list[Any]] = {}
        self.guessed: list[Path] = []
        """Functions and objects that no record holds, for which something else stands in."""
        self._derived: set[Path] = set()
        if declared := record.settings.space:
            self._derived = set(_functions(declared["root"], ()))
        self.root = self._declared(declared["root"], ()) if declared else self._estimated(())
        if not declared or record.settings.logged:
            self.root = self._with_conditions(self.root, (), bool(declared))

    def is_derived(self, path: Path) -> bool:
        return path in self._derived

    def _declared(self, node: Node, path: Path) -> Any:
        if _is_function(node):
            self.guessed.append(path)
            return self._following(path) or self._conditional(path) or self._estimated(path)
        match node:
            case {"type": "uniform", "low": low, "high": high, "log": log, "step": step}:
                return Interval(low, high, log, float(step) if step else 0)
            case {"type": "integers", "first": first, "last": last, "log": log, "step": step}:
                return Interval(first * step, last * step, log, step)
            case {"type": "stepped", "origin": origin, "step": step, "count": count}:
                if count > MOST_OPTIONS:
                    return Fixed(f"tune.choice([{origin} + n * {step} for n in range({count})])")
                values = (origin + place * step for place in range(count))
                return Choice([type(step)(float(f"{value:.12g}")) for value in values])
            case {"type": "normal", "mean": mean, "deviation": deviation, "step": step}:
                rounded = f"qrandn({mean}, {deviation}, {step})"
                return Fixed(f"tune.{rounded if step else f'randn({mean}, {deviation})'}")
            case {"type": "choice", "options": options, "grid": grid}:
                return Choice([self._declared(option, path) for option in options], grid)
            case {"type": "constant", "value": value}:
                return self._constant(literals.from_json(value), path)
        named = ((literals.from_json(name), part) for name, part in node["parts"])
        parts = {name: self._declared(part, (*path, name)) for name, part in named}
        if node["type"] == "dict":
            return parts
        items = tuple(parts.values())
        if node["type"] == "tuple" and items[:1] == (_TUNE_OBJECT,):
            unseen = literals.Placeholder("an object that no trial drew")
            return self._constant(self._objects.get(items, unseen), path)
        return items if node["type"] == "tuple" else list(items)

    def _constant(self, value: Any, path: Path) -> Any:
        if not is_writable(value):
            self.guessed.append(path)
        return value

    def _values(self, path: Path) -> list[Any]:
        if path not in self._columns:
            self._columns[path] = [value_at(config, path) for config in self._configs]
        return self._columns[path]

    def _estimated(self, path: Path, values: Sequence[Any] | None = None) -> Any:
        values = [v for v in (self._values(path) if values is None else values) if v is not MISSING]
        if not values or not all(isinstance(value, Mapping) for value in values):
            levels = _domain_of(values)
            for value in levels.options if isinstance(levels, Choice) else [levels]:
                self._constant(value, path)
            return levels
        shapes = defaultdict(list)
        for value in values:
            shapes[frozenset(value)].append(value)
        # A group whose keys differ between trials is a choice among groups.
        alike = list(shapes.values()) if path and len(shapes) <= MOST_LEVELS else [values]
        groups = [
            {
                name: self._estimated((*path, name), [own.get(name, MISSING) for own in group])
                for name in dict.fromkeys(name for own in group for name in own)
            }
            for group in alike
        ]
        return groups[0] if len(groups) == 1 else Choice(groups)

    def _with_conditions(self, part: Any, path: Path, is_declared: bool) -> Any:
        """Where nothing says so, a key that only some trials have may hang on another's value."""
        if isinstance(part, dict):
            parts = [
                (name, self._with_conditions(own, (*path, name), is_declared))
                for name, own in part.items()
            ]
            return dict(sorted(parts, key=lambda each: isinstance(each[1], Conditional)))
        absent = [value is MISSING or value is None for value in self._values(path)]
        if not any(absent) or all(absent):
            return part
        return self._conditional(path, part if is_declared else MISSING) or part

    def _parents(self, path: Path) -> Iterator[tuple[Path, list[Any]]]:
        """The other keys that every trial has, and that no function gives."""
        for other in _leaves(self._configs[0], ()) if self._configs else ():
            if not any(other[: len(own)] == own for own in (path, *self._derived)):
                values = self._values(other)
                if all(isinstance(value, str | int | float) for value in values):
                    yield other, values

    def _following(self, path: Path) -> Domain | None:
        """A fixed multiple of another key."""
        own = self._values(path)
        if not all(map(is_number, own)) or len(set(own)) < 2:
            return None
        for parent, values in self._parents(path):
            if all(is_number(value) and value for value in values):
                ratio = float(f"{own[0] / values[0]:.12g}")
                if np.allclose(np.multiply(values, ratio), own, rtol=1e-9, atol=0):
                    product = f"{lookup(parent)} * {ratio:.12g}"
                    product = f"round({product})" if isinstance(own[0], int) else product
                    return Fixed(f"tune.sample_from(lambda config: {product})")
        return None

    def _conditional(self, path: Path, known: Any = MISSING) -> Conditional | None:
        """By a key of few values, under each of which it is absent, constant or free."""
        own = [None if value is MISSING else value for value in self._values(path)]
        found = []
        for parent, values in self._parents(path):
            groups: dict[Any, list[Any]] = defaultdict(list)
            for level, value in zip(values, own, strict=True):
                groups[level].append(value)
            mixed = any(len({value is None for value in each}) > 1 for each in groups.values())
            if mixed or not 1 < len(groups) <= min(MOST_LEVELS, len(own) / _FEWEST_IN_A_BRANCH):
                continue
            kinds = defaultdict(list)
            for level, each in groups.items():
                is_fixed = len(set(map(as_code, each))) == 1
                is_fixed &= known is MISSING or each[0] is None
                kinds[as_code(each[0]) if is_fixed else None].append(level)
            if len(kinds) > 1:
                parts = [
                    [v for level in levels for v in groups[level]] for levels in kinds.values()
                ]
                domains = [
                    known if kind is None and known is not MISSING else self._estimated(path, part)
                    for kind, part in zip(kinds, parts, strict=True)
                ]
                branches = sorted(zip(kinds.values(), domains, strict=True), key=_none_last)
                free = len(parts[list(kinds).index(None)]) if None in kinds else 0
                found.append((free, len(groups), Conditional(parent, branches)))
        return min(found, key=lambda each: each[:2])[2] if found else None


def _none_last(branch: tuple[list[Any], Any]) -> bool:
    return branch[1] is None


def value_at(config: Any, path: Path) -> Any:
    for name in path:
        config = entries(config).get(name, MISSING)
    return config


def _leaves(config: Any, path: Path) -> Iterator[Path]:
    for name, value in config.items():
        yield from _leaves(value, (*path, name)) if isinstance(value, Mapping) else [(*path, name)]


def _objects_by_placeholder(record: Record) -> dict[tuple[Any, ...], Any]:
    drawn = [(trial.sample, trial.config) for trial in record.trials]
    drawn += [
        (literals.from_json(event.unresolved), record.trials[event.trial].config)
        for event in record.events
        if isinstance(event, Added) and event.unresolved
    ]
    return {tag: live for pair in drawn for tag, live in _swapped(*pair)}


def _swapped(sample: Any, config: Any) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(sample, tuple | list) and list(sample[:1]) == [_TUNE_OBJECT]:
        yield from [(tuple(sample), config)] * (as_code(sample) != as_code(config))
    elif sample is not config:
        for name, part in entries(sample).items():
            yield from _swapped(part, entries(config).get(name))


def _is_function(node: Node) -> bool:
    first = node["parts"][0][1] if node["type"] == "tuple" and node["parts"] else {}
    return node["type"] == "sample_from" or first.get("value") == _TUNE_FUNCTION


def _functions(node: Node, path: Path) -> Iterator[Path]:
    if _is_function(node):
        yield path
    for option in node.get("options", []):
        yield from _functions(option, path)
    for name, part in node.get("parts", []):
        yield from _functions(part, (*path, literals.from_json(name)))


def _domain_of(values: Sequence[Any]) -> Any:
    levels = list({as_code(value): value for value in values}.values())
    numbers = [value for value in values if is_number(value)]
    if len(set(numbers)) > min(MOST_LEVELS, max(2, len(numbers) / 2)):
        others = [level for level in levels if not is_number(level)]
        return Choice([Interval.around(numbers), *others]) if others else Interval.around(numbers)
    # Text that differs in nearly every trial names it, as a path does, and is no choice.
    if len(levels) < 2 or len(levels) > max(MOST_LEVELS, math.floor(0.9 * len(values))):
        return next(iter(levels), None)
    return Choice(sorted(levels) if len(numbers) == len(values) else levels)
