"""A search space written with Ray Tune's domains, sampled from a generator of our own."""

import math
import sys
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from dabo import literals
from dabo.derived import Resolver
from dabo.domains import Choice, Constant, Derived, Domain, Group, Integers, Normal, Uniform
from dabo.errors import DaboError

VERSION = 1
_NUMERIC: dict[str, Any] = {"uniform": Uniform, "integers": Integers, "normal": Normal}
_GROUPS = {"dict": dict, "list": list, "tuple": tuple}
_OTHER_TUNERS = ("optuna.distributions", "hyperopt.", "ConfigSpace.", "syne_tune.config_space")


class Space:
    """`spec` is a dict of Tune domains, constants and `grid_search`es, nested or flat."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        if not isinstance(spec, Mapping):
            raise DaboError(
                "space must be a dict of Ray Tune domains, such as "
                f"{{'lr': tune.loguniform(1e-4, 1e-1)}}, not a {type(spec).__name__}"
            )
        self._root = _compile(spec, "")
        parts = list(_walk(self._root))
        self._has_derived = any(isinstance(part, Derived) for part in parts)
        self._constants = [part.value for part in parts if isinstance(part, Constant)]
        self.size = self._root.size()
        """The number of distinct configurations; None with a continuous domain or a function."""

    def sample(self, rng: np.random.Generator) -> dict[str, Any]:
        return self._finish(self._root.sample(rng), rng)

    def perturb(
        self, config: Mapping[str, Any], rng: np.random.Generator, strength: float
    ) -> dict[str, Any]:
        """A valid configuration near `config`: each domain, laid on [0, 1], takes a normal step
        with standard deviation `strength`. What `config` lacks is drawn afresh."""
        return self._finish(self._root.perturb(config, rng, strength), rng, config, strength)

    def grid(self, rng: np.random.Generator | None = None) -> list[dict[str, Any]]:
        """One configuration for each `grid_search` cell, with its other values sampled."""
        rng = np.random.default_rng(0) if rng is None else rng
        cells = [cell for cell in self._root.cells() if cell is not self._root]
        return [self._finish(cell.sample(rng), rng) for cell in cells]

    def objects(self) -> dict[str, Any]:
        """The space's live objects by token, for `literals.from_json`."""
        return literals.objects_in(self._constants)

    def _finish(
        self,
        draft: dict[str, Any],
        rng: np.random.Generator,
        old: Mapping[str, Any] | None = None,
        strength: float = 0.0,
    ) -> dict[str, Any]:
        if not self._has_derived:
            return draft

        def draw(result: Any, path: str) -> Any:
            return _compile(result, path).sample(rng)

        return Resolver(draft, rng, draw, old, strength).resolve()

    def to_json(self) -> dict[str, Any]:
        return {"version": VERSION, "root": _dump(self._root)}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Space":
        try:
            if data["version"] != VERSION:
                raise DaboError(f"the stored space has version {data['version']}: upgrade DABO")
            root = _load(data["root"])
        except (KeyError, TypeError, AttributeError) as error:
            raise DaboError("the stored space is damaged: pass space= to Study.load") from error
        if not isinstance(root, Group):
            raise DaboError("the stored space is damaged: pass space= to Study.load")
        return cls(root.parts)


def _compile(value: Any, path: str) -> Domain:
    if isinstance(value, Domain):
        return value
    if isinstance(value, Mapping) and list(value) == ["grid_search"]:
        return _choice(value["grid_search"], path, grid=True)
    if isinstance(value, Mapping):
        return _group(dict, value.items(), path)
    if type(value) in (list, tuple):
        return _group(type(value), enumerate(value), path)
    # Whoever made a Tune domain has imported this module, so we never need to.
    tune = sys.modules.get("ray.tune.search.sample")
    if tune is not None and isinstance(value, tune.Domain):
        return _from_tune(value, path, tune)
    if type(value).__module__.startswith(_OTHER_TUNERS):
        raise DaboError(
            f"{path!r} is a {type(value).__name__} of another tuner: "
            "write it with Ray Tune's domains, such as tune.uniform and tune.choice"
        )
    return Constant(value)


def _group(kind: type, items: Any, path: str) -> Group:
    prefix = f"{path}/" if path else ""
    return Group(kind, {key: _compile(item, f"{prefix}{key}") for key, item in items})


def _choice(values: Any, path: str, grid: bool) -> Choice:
    if not path or isinstance(values, str) or not np.iterable(values):
        raise DaboError("grid_search needs a key and a list: {'depth': tune.grid_search([2, 4])}")
    if not (options := [_compile(value, path) for value in values]):
        raise DaboError(f"{path!r} has nothing to choose from: give it at least one value")
    return Choice(options, grid)


def _from_tune(domain: Any, path: str, tune: Any) -> Domain:
    sampler, step = domain.get_sampler(), None
    if isinstance(sampler, tune.Quantized):
        sampler, step = sampler.sampler, sampler.q
        if not step > 0:
            raise DaboError(f"{path!r} is quantised by {step}: q must be above 0")
    if isinstance(domain, tune.Function):
        function = domain.func
        return Derived(function if domain.pass_config else lambda _: function(), path)
    if type(sampler).__module__ != tune.__name__:
        return Derived(domain.sample, path)
    if isinstance(domain, tune.Categorical):
        return _choice(domain.categories, path, domain.is_grid())
    if isinstance(sampler, tune.Normal):
        return Normal(float(sampler.mean), float(sampler.sd), step and float(step))
    low, high, log = domain.lower, domain.upper, isinstance(sampler, tune.LogUniform)
    if not -math.inf < low <= high < math.inf:
        raise DaboError(f"{path!r} runs from {low} to {high}: give finite bounds, the lower first")
    if isinstance(domain, tune.Float):
        return Uniform(float(low), float(high), log, step and float(step))
    step = int(step or 1) or 1
    # As in Tune, the upper bound is left out unless there is a step above 1.
    first, last = math.ceil(low / step), math.floor(high / step) - (step == 1)
    if first > last:
        raise DaboError(f"{path!r} has no integer to choose from between {low} and {high}")
    return Integers(first, last, log, step)


def _walk(domain: Domain) -> Iterator[Domain]:
    yield domain
    if isinstance(domain, Group | Choice):
        for part in domain.parts.values() if isinstance(domain, Group) else domain.options:
            yield from _walk(part)


def _dump(domain: Any) -> dict[str, Any]:
    match domain:
        case Constant(value):
            return {"type": "constant", "value": literals.to_json(value)}
        case Choice(options, grid):
            return {"type": "choice", "options": list(map(_dump, options)), "grid": grid}
        case Group(kind, parts):
            items = [[literals.to_json(key), _dump(part)] for key, part in parts.items()]
            return {"type": kind.__name__, "parts": items}
        case Derived(_, path):
            return {"type": "sample_from", "path": path}
    return {"type": type(domain).__name__.lower(), **asdict(domain)}


def _load(data: Mapping[str, Any]) -> Domain:
    match data["type"]:
        case "constant":
            value = literals.from_json(data["value"])
            if isinstance(value, literals.Placeholder):
                raise _needs_space(f"the object {value.token}")
            return Constant(value)
        case "choice":
            return Choice(list(map(_load, data["options"])), data["grid"])
        case "sample_from":
            raise _needs_space(f"a sample_from function for {data['path']!r}")
        case kind if kind in _GROUPS:
            parts = {literals.from_json(key): _load(part) for key, part in data["parts"]}
            return Group(_GROUPS[kind], parts)
    return _NUMERIC[data["type"]](**{key: data[key] for key in data if key != "type"})


def _needs_space(what: str) -> DaboError:
    return DaboError(f"the space holds {what}, which a file cannot: pass space= to Study.load")
