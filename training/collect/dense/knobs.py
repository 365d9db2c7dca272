"""What may be tuned, and the drawing of one task's search space from it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dabo.training.collect.optimiser import DECOUPLED
from dabo.training.collect.schedules import DECAYS
from dabo.training.collect.space import Config, Domain, choice, logarithmic, uniform

FEWEST_KEYS, MOST_KEYS = 3, 12


class Knob(NamedTuple):
    domain: Domain
    """The widest range that anyone would search."""
    usual: tuple[Any, ...]
    """A task that does not tune it draws one of these."""
    weight: float = 1.0
    """How readily it is tuned."""


def fixed(*usual: Any) -> Knob:
    return Knob({}, usual, 0.0)


DESCENT = {
    "schedule": Knob(
        choice(*DECAYS, "one_cycle"),
        (*DECAYS, "one_cycle", *("constant", "cosine") * 4, "linear", "linear"),
    ),
    "warmup": Knob(uniform(0.0, 0.8), (0.0, 0.0, 0.0, 0.0, 0.03, 0.05, 0.1, 0.1, 0.3, 0.6), 1.5),
    "gradient_clip": Knob(logarithmic(0.02, 10.0), (0.0, 0.0, 1.0, 5.0), 0.5),
    "init_scale": Knob(logarithmic(0.1, 3.0), (0.6, 1.0, 1.0), 0.7),
    "ema_rate": Knob(logarithmic(3e-3, 0.5), (0.0,) * 15 + (0.03,), 0.1),
}
DROPOUT = {"dropout": Knob(uniform(0.0, 0.7), (0.0, 0.0, 0.1, 0.2), 2.0)}
SMOOTHING = {"label_smoothing": Knob(uniform(0.0, 0.3), (0.0, 0.0, 0.0, 0.1), 0.7)}
ACTIVATION = {"activation": Knob(choice("relu", "gelu", "tanh", "silu", "elu"), ("relu", "gelu"))}
PERCEPTRON = ACTIVATION | {
    "width": Knob(logarithmic(4, 48), (16, 24, 32), 1.5),
    "depth": Knob(uniform(1, 3), (1, 2, 2)),
}
TRANSFORMER = {
    "width": fixed(8, 16, 16),
    "depth": Knob(uniform(1, 2), (1,), 0.2),
    "dropout": Knob(uniform(0.0, 0.5), (0.0, 0.0, 0.1), 1.5),
    "activation": Knob(choice("relu", "gelu", "silu"), ("relu", "gelu"), 0.2),
    "norm_first": fixed(True, True, False),
}

RATE_FACTORS = {"adam": 1, "adamw": 1, "rmsprop": 0.5, "lion": 0.25, "adagrad": 8, "sgd": 4}
"""Each optimiser's usual learning rate, in units of Adam's."""
_ADAM = ("adam", "adamw")
_OPTIMISER_KNOBS = {
    "momentum": (("sgd",), Knob(uniform(0.0, 0.99), (0.8, 0.9, 0.9, 0.95), 4.0)),
    "one_minus_beta1": ((*_ADAM, "lion"), Knob(logarithmic(5e-3, 0.7), (0.1,))),
    "one_minus_beta2": (_ADAM, Knob(logarithmic(1e-4, 0.3), (1e-3, 1e-3, 0.02, 0.05))),
    "epsilon": ((*_ADAM, "rmsprop"), Knob(logarithmic(1e-10, 0.1), (1e-8,), 0.4)),
}


def pick(options: Sequence[Any], rng: np.random.Generator) -> Any:
    return options[int(rng.integers(len(options)))]


def optimiser_knobs(optimisers: Sequence[str]) -> dict[str, Knob]:
    """Those that act on at least one of these."""
    if set(optimisers) <= set(DECOUPLED):
        decay = Knob(logarithmic(1e-4, 3.0), (0.0, 0.01, 0.1), 3.0)
    else:
        decay = Knob(logarithmic(1e-7, 0.05), (0.0, 0.0, 1e-5, 1e-4), 3.0)
    own = {key: knob for key, (users, knob) in _OPTIMISER_KNOBS.items() if {*users} & {*optimisers}}
    return own | {"weight_decay": decay}


def rate_range(usual: float, rng: np.random.Generator) -> Domain:
    """The usual rate lies well inside it, near or past its top, or near or below its bottom."""
    case = rng.choice(3, p=[0.6, 0.2, 0.2])
    place = rng.uniform(*[(0.35, 0.75), (0.8, 1.1), (-0.15, 0.25)][case])
    decades = rng.uniform(*[(1.5, 4.0), (1.2, 3.0), (1.0, 2.0)][case])
    low = usual * 10 ** (-place * decades)
    return logarithmic(_short(low, 1), _short(low * 10**decades, 1))


def length_range(longest: int, rng: np.random.Generator) -> Domain:
    shortest = max(3, int(longest / rng.uniform(5, 10)))
    if rng.random() < 0.35:
        return choice(*(round(n) for n in np.geomspace(shortest, longest, rng.integers(3, 6))))
    return pick((uniform, logarithmic), rng)(shortest, longest)


def draw_space(
    chosen: Mapping[str, Domain], knobs: Mapping[str, Knob], rng: np.random.Generator
) -> tuple[dict[str, Domain], Config]:
    """A space that adds some knobs to those already `chosen`, and constants for the others."""
    tunable = [name for name, knob in knobs.items() if knob.weight]
    weights = np.array([knobs[name].weight for name in tunable])
    keys = round(rng.triangular(FEWEST_KEYS - 0.49, 5, MOST_KEYS + 0.49))
    count = min(max(keys - len(chosen), 0), len(tunable))
    tuned = set(rng.choice(tunable, count, replace=False, p=weights / weights.sum()))
    space = {name: _narrowed(knobs[name].domain, rng) for name in tunable if name in tuned}
    constants = {name: pick(knob.usual, rng) for name, knob in knobs.items() if name not in tuned}
    return {**chosen, **space}, constants


def _narrowed(domain: Domain, rng: np.random.Generator) -> Domain:
    if "choices" in domain:
        choices = domain["choices"]
        count = rng.integers(2, min(len(choices), 5) + 1)
        return choice(*(choices[at] for at in sorted(rng.permutation(len(choices))[:count])))
    share = rng.uniform(0.4, 1.0)
    start = 0.0 if domain["low"] == 0 and rng.random() < 0.6 else rng.uniform(0, 1 - share)
    forth, back = (math.log, math.exp) if domain.get("log") else (float, float)
    low, high = forth(domain["low"]), forth(domain["high"])
    low, high = (back(low + place * (high - low)) for place in (start, start + share))
    if domain.get("int"):
        low, high = math.floor(low + 1e-9), math.ceil(high - 1e-9)
    else:
        low, high = _short(low, 2), _short(high, 2)
    return domain | {"low": max(low, domain["low"]), "high": min(high, domain["high"])}


def _short(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
