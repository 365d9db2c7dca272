"""Fills in a configuration's `tune.sample_from` values, in whatever order they need."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from dabo.domains import MISSING, Constant, Derived, entries, redraws
from dabo.errors import DaboError

Path = tuple[Any, ...]


class Resolver:
    """Calls each function when its value is first read.

    Given the configuration that `draft` was moved from, a value whose inputs did not change
    mostly stays as it was, since the function may be random.
    """

    def __init__(
        self,
        draft: dict[str, Any],
        rng: np.random.Generator,
        draw: Callable[[Any, str], Any],
        old: Mapping[str, Any] | None = None,
        strength: float = 0.0,
    ) -> None:
        self._draft, self._rng, self._draw = draft, rng, draw
        self._old, self._strength = old, strength
        self._results: dict[Path, Any] = {}
        self._inputs_changed: dict[Path, bool] = {}
        """One entry for each function that is running, the innermost last."""

    def resolve(self) -> dict[str, Any]:
        with _seeded_globals(self._rng):
            return self._plain(self._draft, ())

    def _plain(self, value: Any, path: Path) -> Any:
        value = self._settle(value, path)
        if type(value) is dict:
            return {key: self._plain(item, (*path, key)) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(self._plain(item, (*path, i)) for i, item in enumerate(value))
        return value

    def read(self, value: Any, path: Path) -> Any:
        """What a running function sees at `path`."""
        value = self._settle(value, path)
        old = self._old_at(path)
        if type(value) in (dict, list, tuple):
            same = entries(old).keys() == entries(value).keys()
        else:
            same = old is not MISSING and Constant(value).holds(old)
        if not same:
            self._inputs_changed[next(reversed(self._inputs_changed))] = True
        if type(value) is dict:
            return DictView(self, value, path)
        if type(value) in (list, tuple):
            if any(path == running[: len(path)] for running in self._inputs_changed):
                return ListView(self, value, path)
            return type(value)(ListView(self, value, path))
        return value

    def _settle(self, value: Any, path: Path) -> Any:
        if not isinstance(value, Derived):
            return value
        if path not in self._results:
            if path in self._inputs_changed:
                circle = ", ".join("/".join(map(str, key)) for key in self._inputs_changed)
                raise DaboError(f"sample_from values depend on each other in a circle: {circle}")
            self._inputs_changed[path] = False
            while isinstance(value, Derived):
                value = self._call(value)
            old = self._old_at(path)
            fresh = self._inputs_changed.pop(path) or old is MISSING
            self._results[path] = value if fresh or redraws(self._rng, self._strength) else old
        return self._results[path]

    def _call(self, derived: Derived) -> Any:
        try:
            result = derived.function(DictView(self, self._draft, ()))
        except DaboError:
            raise
        except Exception as error:
            raise DaboError(f"sample_from for {derived.path!r} failed: {error!r}") from error
        # The result may hold domains, or views of other values.
        return self._draw(result, derived.path)

    def _old_at(self, path: Path) -> Any:
        value: Any = self._old
        for key in path:
            value = entries(value).get(key, MISSING)
        return value


class DictView(Mapping[Any, Any]):
    """Answers to `config["x"]`, `config.x` and Tune's older `spec.config.x`."""

    def __init__(self, resolver: Resolver, items: dict[Any, Any], path: Path) -> None:
        self._resolver, self._items, self._path = resolver, items, path

    def __getitem__(self, key: Any) -> Any:
        if key == "config" and not self._path and key not in self._items:
            return self
        return self._resolver.read(self._items[key], (*self._path, key))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_items" not in vars(self):
            raise AttributeError(name)
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"the space has no key {name!r}") from None

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)


class ListView(Sequence[Any]):
    """A list, some of whose items are still being worked out."""

    def __init__(self, resolver: Resolver, items: Sequence[Any], path: Path) -> None:
        self._resolver, self._items, self._path = resolver, items, path

    def __getitem__(self, index: Any) -> Any:
        position = range(len(self))[index]
        if isinstance(position, range):
            return [self[i] for i in position]
        return self._resolver.read(self._items[position], (*self._path, position))

    def __len__(self) -> int:
        return len(self._items)


@contextmanager
def _seeded_globals(rng: np.random.Generator) -> Iterator[None]:
    """Users' functions draw from the global generators: seed those, then put them back."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    seed = int(rng.random() * 2**32)
    np.random.seed(seed)
    random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
