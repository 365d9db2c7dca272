"""Fills in a configuration's `tune.sample_from` values, in whatever order they need.

Tune's own resolver copies live objects, and shows `config["x"]` an `x` that is not yet drawn.
"""

import dis
import inspect
import random
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from dabo._space import domains
from dabo._space.domains import CONTAINERS, MISSING, Derived, entries
from dabo.errors import DaboError

_DRAWS = re.compile(r"rand|rng|rvs|^(next|choices?|sample|uniform|normal|gauss|shuffle)$", re.I)


def follows_from_config(function: Callable[..., Any]) -> bool:
    """Whether a function reads its argument and names no source of values of its own.

    Only its code is read: a call would cost a function with state one of its values.
    """
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None or not code.co_argcount:
        return False
    argument = code.co_varnames[inspect.ismethod(function)]
    loads = (each.argval for each in dis.get_instructions(code) if "LOAD" in each.opname)
    reads = any(argument in (load if isinstance(load, tuple) else [load]) for load in loads)
    reads |= argument in code.co_cellvars  # an inner function or comprehension does
    return reads and not any(map(_DRAWS.search, code.co_names + code.co_freevars))


class Resolver:
    """Calls each function when its value is first read. `parse` makes a tree of its result.

    Given the `old` configuration that `draft` was moved from, a value whose inputs did not change
    mostly stays as it was, since the function may be random.
    """

    def __init__(
        self, draft: Any, rng: np.random.Generator, old: Any, strength: float, parse: Callable
    ) -> None:
        self._draft, self._old = draft, old
        self._rng, self._strength, self._parse = rng, strength, parse
        self._results: dict[Derived, Any] = {}
        self._running: dict[Derived, bool] = {}
        """Whether an input has changed, for each function that is running, the innermost last."""

    def resolve(self) -> dict[str, Any]:
        # Users' functions draw from the global generators: seed those, then put them back.
        numpy_state, python_state = np.random.get_state(), random.getstate()
        np.random.seed(seed := int(self._rng.random() * 2**32))
        random.seed(seed)
        try:
            return self._plain(self._draft)
        finally:
            np.random.set_state(numpy_state)
            random.setstate(python_state)

    def _plain(self, value: Any) -> Any:
        if type(value := self._settle(value)) not in CONTAINERS:
            return value
        return domains.like(value, map(self._plain, entries(value).values()))

    def read(self, value: Any, old: Any) -> Any:
        """What a running function sees of `value`."""
        value = self._settle(value)
        if not (domains.same_keys if type(value) in CONTAINERS else domains.holds)(value, old):
            self._running[next(reversed(self._running))] = True
        if type(value) is dict:
            return DictView(self, value, old)
        if type(value) in (list, tuple):
            view, leaves = ListView(self, value, old), domains.leaves(value)
            waiting = any(isinstance(leaf, Derived) and leaf in self._running for leaf in leaves)
            return view if waiting else type(value)(view)
        return value

    def _settle(self, value: Any) -> Any:
        if not isinstance(value, Derived):
            return value
        if value in self._running:
            circle = ", ".join(each.path for each in self._running)
            raise DaboError(f"sample_from values depend on each other in a circle: {circle}")
        if value not in self._results:
            self._running[value], result = False, value
            while isinstance(result, Derived):
                result = domains.draw(self._parse(self._call(result), value.path), self._rng)
            fresh = self._running.pop(value) or value.old is MISSING
            fresh = fresh or domains.redraws(self._rng, self._strength)
            self._results[value] = result if fresh else value.old
        return self._results[value]

    def _call(self, derived: Derived) -> Any:
        try:
            return derived.function(DictView(self, self._draft, self._old, root=True))
        except DaboError:
            raise
        except Exception as error:
            raise DaboError(f"sample_from for {derived.path!r} failed: {error!r}") from error


class LazyView:
    """A container, some of whose items are still being worked out."""

    def __init__(self, resolver: Resolver, items: Any, old: Any, root: bool = False) -> None:
        self._resolver, self._items, self._old, self._root = resolver, items, entries(old), root

    def _read(self, key: Any) -> Any:
        return self._resolver.read(self._items[key], self._old.get(key, MISSING))

    def __len__(self) -> int:
        return len(self._items)


class DictView(LazyView, Mapping[Any, Any]):
    """Answers to `config["x"]`, `config.x` and Tune's older `spec.config.x`."""

    def __getitem__(self, key: Any) -> Any:
        older_form = self._root and key == "config" and key not in self._items
        return self if older_form else self._read(key)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_items" not in vars(self) or name not in self:
            raise AttributeError(f"the space has no key {name!r}")
        return self[name]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)


class ListView(LazyView, Sequence[Any]):
    def __getitem__(self, index: Any) -> Any:
        at = range(len(self))[index]
        return list(map(self._read, at)) if isinstance(at, range) else self._read(at)
