"""A sweep's `parameters`, as Weights & Biases defines them, turned into Tune's domains."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
from ray import tune
from scipy import stats

from dabo._space.domains import is_number
from dabo.errors import DaboError

_RANGE, _NORMAL = {"min": None, "max": None}, {"mu": 0, "sigma": 1}
_CONTINUOUS: dict[str, dict[str, Any]] = {
    "uniform": _RANGE,
    "log_uniform": _RANGE,
    "log_uniform_values": _RANGE,
    "normal": _NORMAL,
    "log_normal": _NORMAL,
    "beta": {"a": 1, "b": 1},
}
_NUMERIC = {
    "int_uniform": _RANGE,
    **_CONTINUOUS,
    "inv_log_uniform": _RANGE,
    "inv_log_uniform_values": _RANGE,
    **{f"q_{name}": keys | {"q": 1} for name, keys in _CONTINUOUS.items()},
}
"""Each distribution's keys, with their defaults."""
_OTHERS = {
    "constant": ["value"],
    "categorical": ["values", "probabilities"],
    "categorical_w_probabilities": ["values", "probabilities"],
}
# Tune's choice among quantiles stands in for a distribution that Tune lacks. Unlike a
# `sample_from`, proposals can steer it.
_QUANTILES = (np.arange(200) + 0.5) / 200
_LARGEST_INTEGER = 2**62


class SweepSpace:
    def __init__(self, parameters: Any, *, grid: bool, counting: bool = False) -> None:
        """`counting` only finds a grid's `cells`, and lists no range of numbers."""
        self.cells, self._counting = 1, counting
        self.ignored: list[str] = []
        self.notes: list[str] = []
        self.varied: list[tuple[str, ...]] = []
        """The paths of the parameters that are not constant."""
        self.domains: dict[tuple[str, ...], Any] = {}
        """Of every parameter, by its path. A constant's is its value."""
        self.is_grid = grid
        self.config = self._group(parameters, ())

    def _group(self, parameters: Any, path: tuple[str, ...]) -> dict[str, Any]:
        if not isinstance(parameters, dict) or not parameters:
            where = ".".join((*path, "parameters"))
            raise DaboError(f"{where} must name what to tune, as in `width: {{values: [64, 128]}}`")
        for name in parameters:
            if not isinstance(name, str) or not name:
                raise DaboError(f"a parameter's name was read as {name!r}: put it in quotes")
        return {name: self._parameter(spec, (*path, name)) for name, spec in parameters.items()}

    def _parameter(self, spec: Any, path: tuple[str, ...]) -> Any:
        name = ".".join(path)
        if isinstance(spec, dict) and "parameters" in spec:
            self.ignored += [f"parameters.{name}.{key}" for key in spec if key != "parameters"]
            return self._group(spec["parameters"], path)
        self.domains[path] = self._domain(spec, path)
        return self.domains[path]

    def _domain(self, spec: Any, path: tuple[str, ...]) -> Any:
        name = ".".join(path)
        try:
            kind = _distribution(spec)
            keys = ["distribution", *(_OTHERS.get(kind) or _NUMERIC[kind])]
            self.ignored += [f"parameters.{name}.{key}" for key in spec if key not in keys]
            if kind == "constant":
                return spec["value"]
            domain = self._options(spec) if kind in _OTHERS else self._numeric(name, kind, spec)
        except KeyError as error:
            raise DaboError(f"parameter {name!r} lacks `{error.args[0]}`") from None
        except OverflowError:
            raise DaboError(f"parameter {name!r} reaches numbers that are too large") from None
        except DaboError as error:
            raise DaboError(f"parameter {name!r} {error}") from None
        if isinstance(domain, range):
            self.cells *= domain.stop
        elif isinstance(domain, list):
            if self.is_grid or (kind in _OTHERS and "probabilities" not in spec):
                domain = list({repr(option): option for option in domain}.values())
            self.cells *= len(domain)
            if all(repr(option) == repr(domain[0]) for option in domain):
                return domain[0]
            domain = tune.grid_search(domain) if self.is_grid else tune.choice(domain)
        elif self.is_grid:
            raise DaboError(f"parameter {name!r} is {kind}, but `method: grid` needs its `values`")
        self.varied.append(path)
        return domain

    def _options(self, spec: dict[str, Any]) -> list[Any]:
        values, weights = spec["values"], spec.get("probabilities")
        if not isinstance(values, list) or not values:
            raise DaboError("needs a list of one or more `values`")
        if weights is None:
            return values
        fits = isinstance(weights, list) and len(weights) == len(values)
        if not fits or not all(is_number(w) and w >= 0 for w in weights) or not any(weights):
            raise DaboError("needs as many `probabilities` as `values`, each from 0 to 1")
        share = 0 if self.is_grid else len(_QUANTILES) / sum(weights)
        counts = [max(round(weight * share), weight > 0) for weight in weights]
        return [value for value, count in zip(values, counts, strict=True) for _ in range(count)]

    def _numeric(self, name: str, kind: str, spec: dict[str, Any]) -> Any:
        first, second, *rest = (_number(spec, *item) for item in _NUMERIC[kind].items())
        q = 1 if kind == "int_uniform" else rest[0] if rest else None
        if q is not None and q <= 0:
            raise DaboError("needs `q` above 0")
        q = int(q) if q and q % 1 == 0 else q
        if "uniform" not in kind:
            return self._shaped(kind.removeprefix("q_"), first, second, q)
        low, high, log = first, second, "log" in kind
        if low > high:
            raise DaboError(f"has `min` ({low}) above `max` ({high})")
        if log and not kind.endswith("_values"):
            low, high = sorted(math.exp(-x if "inv" in kind else x) for x in (low, high))
            if 0 < first < 0.1:
                self.notes.append(
                    f"{name} runs from {low:.6g} to {high:.6g}, since {kind} takes exponents: "
                    f"{kind}_values takes the values themselves"
                )
        if log and low <= 0:
            raise DaboError("is logarithmic, so its values must be above 0")
        if self.is_grid and kind == "q_uniform" and q:  # as in W&B: from `min`, and short of `max`
            count = max(1, math.ceil(round((high - low) / q, 9)))
            exact = isinstance(low, int) and isinstance(q, int)
            values = (low + n * q if exact else float(f"{low + n * q:.12g}") for n in range(count))
            return range(count) if self._counting else list(values)
        if q:
            return self._multiples(low, high, q, log)
        return (
            [float(low)] if low == high else (tune.loguniform if log else tune.uniform)(low, high)
        )

    def _multiples(self, low: float, high: float, q: float, log: bool) -> Any:
        first, last = math.ceil(round(low / q, 9)), math.floor(round(high / q, 9))
        first = max(first, 1) if log else first
        if first > last:
            raise DaboError(f"has no multiple of {q} from {low} to {high}")
        if self._counting:
            return range(last - first + 1)
        if first == last or self.is_grid:
            return [_multiple(count, q) for count in range(first, last + 1)]
        low, high = _multiple(first, q), _multiple(last, q)
        if isinstance(q, float):
            return (tune.qloguniform if log else tune.quniform)(low, high, q)
        if max(-low, high) > _LARGEST_INTEGER:
            raise OverflowError
        # Tune leaves the upper bound out only where q is 1.
        return (tune.qlograndint if log else tune.qrandint)(low, high + (q == 1), q)

    def _shaped(self, kind: str, first: float, second: float, q: float | None) -> Any:
        if second <= 0 or (kind == "beta" and first <= 0):
            raise DaboError(
                "needs `a` and `b` above 0" if kind == "beta" else "needs `sigma` above 0"
            )
        if self.is_grid or (kind == "normal" and not q):
            return tune.randn(first, second)
        values = (stats.beta if kind == "beta" else stats.norm).ppf(_QUANTILES, first, second)
        values = [math.exp(x) if kind == "log_normal" else float(x) for x in values]
        return [_multiple(round(value / q), q) for value in values] if q else values


def _distribution(spec: Any) -> str:
    if not isinstance(spec, dict):
        raise DaboError(f"must be written as {{value{'s' * isinstance(spec, list)}: {spec!r}}}")
    if (kind := spec.get("distribution")) is not None:
        if kind not in [*_OTHERS, *_NUMERIC]:
            raise DaboError(f"has the unknown distribution {kind!r}: use {', '.join(_NUMERIC)}")
        return kind
    if "values" in spec or "value" in spec:
        return "categorical" if "values" in spec else "constant"
    if "min" in spec or "max" in spec:
        return "int_uniform" if type(spec["min"]) is type(spec["max"]) is int else "uniform"
    raise DaboError("needs `value`, `values`, `min` and `max`, or `parameters`")


def _number(spec: dict[str, Any], key: str, default: float | None) -> float:
    value = spec[key] if default is None else spec.get(key, default)
    with suppress(ValueError):
        value = float(value) if isinstance(value, str) else value
    if not is_number(value):
        raise DaboError(f"needs a number for `{key}`, not {value!r}")
    return value


def _multiple(count: int, q: float) -> float:
    return count * q if isinstance(q, int) else float(f"{count * q:.12g}")
