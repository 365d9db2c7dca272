"""A search space of Tune's domains or Optuna's distributions: checked, sampled, and stored."""

import math
import sys
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from dabo._space import domains, literals
from dabo._space.derived import Resolver
from dabo._space.domains import CONTAINERS, MISSING, Categorical, Derived, Number
from dabo.errors import DaboError, warn

VERSION = 1
_OTHER_TUNERS = ("hyperopt.", "ConfigSpace.", "syne_tune.config_space")


class Space:
    """`spec` is a dict of domains, distributions, constants and `grid_search`es, nested or flat."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        if not isinstance(spec, Mapping):
            raise DaboError(
                "space must be a dict of Ray Tune domains or Optuna distributions, such as "
                f"{{'lr': tune.loguniform(1e-4, 1e-1)}}, not a {type(spec).__name__}"
            )
        self._tree = _parse(spec, "")
        self._has_derived = any(isinstance(leaf, Derived) for leaf in domains.leaves(self._tree))
        self.size = domains.size(self._tree)
        """The number of distinct configurations; None with a continuous domain or a function."""

    def warn_if_nothing_varies(self) -> None:
        if self.size == 1 and (key := _first_sequence(self._tree)) is not None:
            warn(
                f"nothing in the space varies: {key!r} is a list or tuple, which is one constant "
                "value. To search it, write tune.choice([...]) or tune.uniform(low, high)"
            )

    def sample(self, rng: np.random.Generator) -> dict[str, Any]:
        return self._draw(self._tree, rng)

    def perturb(
        self, config: Mapping[str, Any], rng: np.random.Generator, strength: float
    ) -> dict[str, Any]:
        """A valid configuration near `config`: each domain, laid on [0, 1], takes a normal step
        with standard deviation `strength`. What `config` lacks is drawn afresh."""
        return self._draw(self._tree, rng, config, strength)

    def around(self, given: Mapping[str, Any], rng: np.random.Generator) -> dict[str, Any]:
        """A configuration with exactly the `given` values, from which its functions follow."""
        draft = _overlaid(domains.draw(self._tree, rng, given, 0), given)
        return Resolver(draft, rng, MISSING, 0, _parse).resolve() if self._has_derived else draft

    def grid(self, rng: np.random.Generator | None = None) -> list[dict[str, Any]]:
        """One configuration for each `grid_search` cell, with its other values sampled."""
        leaves = domains.leaves(self._tree, within_choices=False)
        if not any(isinstance(leaf, Categorical) and leaf.grid for leaf in leaves):
            return []
        rng = np.random.default_rng(0) if rng is None else rng
        return [self._draw(cell, rng) for cell in domains.cells(self._tree)]

    def untried_cells(
        self, tried: Sequence[Mapping[str, Any]], rng: np.random.Generator
    ) -> list[dict[str, Any]]:
        """As `grid`, for the cells in which none of these configurations lies."""
        pairs = zip(self.grid(rng), domains.cells(self._tree), strict=False)
        return [new for new, cell in pairs if not any(domains.holds(cell, old) for old in tried)]

    def holds(self, config: Mapping[str, Any]) -> bool:
        return domains.holds(self._tree, config)

    def changed(self, changes: "Space") -> "Space":
        """With new domains for some keys. A nested one is in a dict, or written `net/width`."""
        return Space(_replaced(self._tree, changes._tree))

    def apart_from(self, config: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
        """`config`, with nothing for the keys of the `changes`, which are given as JSON."""
        return _replaced(self._tree, _keys_of(changes["root"]), config)

    def _draw(
        self, tree: Any, rng: np.random.Generator, old: Any = MISSING, strength: float = 0.0
    ) -> dict[str, Any]:
        draft = domains.draw(tree, rng, old, strength)
        return Resolver(draft, rng, old, strength, _parse).resolve() if self._has_derived else draft

    @property
    def is_plain(self) -> bool:
        """Whether a file can hold all of it."""
        return not (self._has_derived or self.objects())

    def objects(self) -> dict[str, Any]:
        """The space's live objects by token, for `literals.from_json`."""
        leaves = domains.leaves(self._tree)
        return literals.objects_in([x for x in leaves if not isinstance(x, Number | Derived)])

    def to_json(self) -> dict[str, Any]:
        return {"version": VERSION, "root": _dump(self._tree)}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Space":
        try:
            if data["version"] != VERSION:
                raise DaboError(f"the stored space has version {data['version']}: upgrade DABO")
            return cls({**tree_from_json(data["root"])})
        except DaboError:
            raise
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise DaboError("the stored space is damaged: pass space= to Study.load") from error


def _replaced(
    tree: dict[Any, Any], changes: dict[Any, Any], config: Any = None, path: str = ""
) -> dict[str, Any]:
    """`tree`, or a `config` of it, with the `changes` in place of its parts."""
    result = dict(tree if config is None else config)
    for key, new in changes.items():
        if key not in tree and "/" in str(key):
            key, rest = key.split("/", 1)
            new = {rest: new} if type(tree.get(key)) is dict else None
            key = key if new else f"{key}/{rest}"
        if key not in tree:
            known = ", ".join(f"{path}{name}" for name in tree)
            raise DaboError(f"the space has no '{path}{key}' to change: it has {known}")
        if type(new) is type(tree[key]) is type(result.get(key)) is dict:
            new = _replaced(tree[key], new, result[key], f"{path}{key}/")
        result[key] = new
    return result


def _keys_of(data: Mapping[str, Any]) -> Any:
    if data["type"] != "dict":
        return MISSING
    return {literals.from_json(key): _keys_of(part) for key, part in data["parts"]}


def _overlaid(draft: Any, given: Any) -> Any:
    if not isinstance(given, Mapping):
        return given
    if type(draft) is not dict:
        return draft
    return {k: _overlaid(part, given[k]) if k in given else part for k, part in draft.items()}


def _first_sequence(tree: dict[Any, Any]) -> Any:
    """The key of the first list or tuple that could have been meant as a range or as choices."""
    for key, part in tree.items():
        if type(part) in (list, tuple) and len(part) > 1:
            return key
        if type(part) is dict and (inner := _first_sequence(part)) is not None:
            return f"{key}/{inner}"
    return None


def _parse(value: Any, path: str) -> Any:
    if isinstance(value, Mapping) and list(value) == ["grid_search"]:
        return _choice(value["grid_search"], path, grid=True)
    if isinstance(value, Mapping):
        value = dict(value)
    if type(value) in CONTAINERS:
        prefix, parts = f"{path}/" if path else "", domains.entries(value).items()
        return domains.like(value, [_parse(part, f"{prefix}{key}") for key, part in parts])
    if type(value).__module__.startswith(_OTHER_TUNERS):
        raise DaboError(
            f"{path!r} is a {type(value).__name__} of another tuner: "
            "write it with Ray Tune's domains, such as tune.uniform and tune.choice"
        )
    # Whoever made a domain or a distribution has imported its module, so we never need to.
    optuna = sys.modules.get("optuna.distributions")
    if optuna and isinstance(value, optuna.BaseDistribution):
        return from_optuna(value, path)
    tune = sys.modules.get("ray.tune.search.sample")
    return _from_tune(value, path, tune) if tune and isinstance(value, tune.Domain) else value


def _choice(values: Any, path: str, grid: bool) -> Categorical:
    if not path or isinstance(values, str) or not np.iterable(values):
        raise DaboError("grid_search needs a key and a list: {'depth': tune.grid_search([2, 4])}")
    if not (options := [_parse(value, path) for value in values]):
        raise DaboError(f"{path!r} has nothing to choose from: give it at least one value")
    return Categorical(options, grid)


def _from_tune(domain: Any, path: str, tune: Any) -> Number | Categorical | Derived:
    sampler, step = domain.get_sampler(), None
    if isinstance(sampler, tune.Quantized):
        sampler, step = sampler.sampler, float(sampler.q)
        if not step > 0:
            raise DaboError(f"{path!r} is quantised by {step:g}: q must be above 0")
    if isinstance(domain, tune.Function):
        return Derived(domain.func if domain.pass_config else lambda _: domain.func(), path)
    if type(sampler).__module__ != tune.__name__:
        return Derived(domain.sample, path)
    if isinstance(domain, tune.Categorical):
        return _choice(domain.categories, path, domain.is_grid())
    if isinstance(sampler, tune.Normal):
        return Number(step=step, normal=NormalDist(sampler.mean, sampler.sd))
    low, high, log = domain.lower, domain.upper, isinstance(sampler, tune.LogUniform)
    _check_bounds(low, high, path)
    if isinstance(domain, tune.Float):
        return Number(float(low), float(high), log, step)
    step = int(step or 1) or 1
    # As in Tune, the upper bound is left out unless there is a step above 1.
    first, end = math.ceil(low / step), math.floor(high / step) + (step > 1)
    if first >= end:
        raise DaboError(f"{path!r} has no integer to choose from between {low} and {high}")
    return Number(first, end, log, step, integer=True)


def from_optuna(distribution: Any, path: str) -> Number | Categorical:
    if hasattr(distribution, "choices"):
        return _choice(distribution.choices, path, grid=False)
    low, high, log, step = distribution.low, distribution.high, distribution.log, distribution.step
    _check_bounds(low, high, path)
    if step is None:
        return Number(low, high, log)
    if isinstance(low, int) and low % step == 0:
        return Number(low // step, high // step + 1, log, step, integer=True)
    count = round((high - low) / step) + 1
    return Number(0, count, step=type(low)(step), integer=True, origin=low)


def _check_bounds(low: float, high: float, path: str) -> None:
    if not -math.inf < low <= high < math.inf:
        raise DaboError(f"{path!r} runs from {low} to {high}: give finite bounds, the lower first")


def _dump(tree: Any) -> dict[str, Any]:
    match tree:
        case Number(step=step, normal=NormalDist(mean=mean, stdev=deviation)):
            return {"type": "normal", "mean": mean, "deviation": deviation, "step": step}
        case Number(0, count, _, step, True, origin=origin) if origin or isinstance(step, float):
            return {"type": "stepped", "origin": origin, "step": step, "count": count}
        case Number(first, end, log, step, integer=True):
            return {"type": "integers", "first": first, "last": end - 1, "log": log, "step": step}
        case Number(low, high, log, step):
            return {"type": "uniform", "low": low, "high": high, "log": log, "step": step}
        case Categorical(options, grid):
            return {"type": "choice", "options": list(map(_dump, options)), "grid": grid}
        case Derived(_, path):
            return {"type": "sample_from", "path": path}
    if type(tree) in CONTAINERS:
        parts = [[literals.to_json(key), _dump(x)] for key, x in domains.entries(tree).items()]
        return {"type": type(tree).__name__, "parts": parts}
    return {"type": "constant", "value": literals.to_json(tree)}


def tree_from_json(data: Mapping[str, Any]) -> Any:
    match data["type"]:
        case "normal":
            return Number(step=data["step"], normal=NormalDist(data["mean"], data["deviation"]))
        case "integers":
            return Number(data["first"], data["last"] + 1, data["log"], data["step"], integer=True)
        case "stepped":
            return Number(0, data["count"], step=data["step"], integer=True, origin=data["origin"])
        case "uniform":
            return Number(data["low"], data["high"], data["log"], data["step"])
        case "choice":
            return Categorical(list(map(tree_from_json, data["options"])), data["grid"])
        case "sample_from":
            raise _needs_space(f"a sample_from function for {data['path']!r}")
        case "constant":
            if isinstance(value := literals.from_json(data["value"]), literals.Placeholder):
                raise _needs_space(f"the object {value.token}")
            return value
    kind = {"dict": dict, "list": list, "tuple": tuple}[data["type"]]
    parts = {literals.from_json(key): tree_from_json(part) for key, part in data["parts"]}
    return parts if kind is dict else kind(parts.values())


def _needs_space(what: str) -> DaboError:
    return DaboError(f"the space holds {what}, which a file cannot: pass space= to Study.load")
