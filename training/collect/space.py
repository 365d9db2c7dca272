"""Search spaces, in the form that `suites.json` gives them, and sampling from them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

Config = dict[str, Any]
Domain = dict[str, Any]


def uniform(low: float, high: float) -> Domain:
    return {"low": low, "high": high} | ({"int": True} if isinstance(low, int) else {})


def logarithmic(low: float, high: float) -> Domain:
    return uniform(low, high) | {"log": True}


def choice(*choices: str | int) -> Domain:
    return {"choices": list(choices)}


def sample_config(space: Mapping[str, Domain], rng: np.random.Generator) -> Config:
    return {name: _sample(domain, rng) for name, domain in space.items()}


def column(configs: Sequence[Config], name: str, default: float | None = None) -> np.ndarray:
    """One hyperparameter of several runs, as [runs, 1]."""
    values = [config[name] if default is None else config.get(name, default) for config in configs]
    return np.array(values, np.float32)[:, None]


def _sample(domain: Domain, rng: np.random.Generator) -> Any:
    if "choices" in domain:
        return domain["choices"][rng.integers(len(domain["choices"]))]
    low, high = domain["low"], domain["high"]
    if domain.get("log"):
        value = float(f"{math.exp(rng.uniform(math.log(low), math.log(high))):.3g}")
        return round(value) if domain.get("int") else value
    if domain.get("int"):
        return int(rng.integers(low, high + 1))
    return round(rng.uniform(low, high), 3)
