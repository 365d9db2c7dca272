"""Limits on other metrics than the one that is searched on."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from dabo.errors import DaboError

_FORM = re.compile(
    r"\s*([^<>=]*[^<>=\s])\s*(<=|>=)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*"
)


@dataclass(frozen=True)
class Constraint:
    metric: str
    sign: int
    """1 for `<=`, and -1 for `>=`."""
    limit: float

    def excess(self, value: float) -> float:
        """How far `value` is past the limit, as a share of it: 0 if it is met, infinite for NaN."""
        if math.isnan(value):
            return math.inf
        return max(self.sign * (value - self.limit), 0) / (abs(self.limit) or 1)

    def __str__(self) -> str:
        return f"{self.metric} {'<=' if self.sign > 0 else '>='} {self.limit:.12g}"


def parse_constraints(texts: Any) -> tuple[Constraint, ...]:
    """From None, one text such as `latency_ms <= 20`, or a list of them."""
    texts = [] if texts is None else [texts] if isinstance(texts, str) else texts
    if not isinstance(texts, Sequence) or not all(isinstance(text, str) for text in texts):
        raise DaboError(f'constraints must be a list like ["latency_ms <= 20"], got {texts!r}')
    return _parsed(tuple(texts))


@lru_cache(maxsize=64)
def _parsed(texts: tuple[str, ...]) -> tuple[Constraint, ...]:
    constraints: list[Constraint] = []
    for text in texts:
        if not (form := _FORM.fullmatch(text)) or math.isinf(float(form[3])):
            raise DaboError(
                "a constraint is a metric's name, <= or >=, and a number, such as "
                f'"latency_ms <= 20": got {text!r}'
            )
        new = Constraint(form[1], 1 if form[2] == "<=" else -1, float(form[3]))
        for other in constraints:
            if other.metric == new.metric and other.excess(new.limit) and new.excess(other.limit):
                raise DaboError(f"no value meets both {other} and {new}")
        constraints.append(new)
    return tuple(constraints)
