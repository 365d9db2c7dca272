"""Was the space right? A range that the record lacks is estimated, so that any log will do."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from scipy.stats import spearmanr

from dabo._space.domains import is_number
from dabo._space.encoding import MOST_LEVELS
from dabo.record import TrialRecord
from dabo.report.importance import Importance, best_tenth
from dabo.report.snippets import Code, as_python

LEAST_EXPLAINED = 0.25
_FEWEST_TO_RULE_OUT = 30
_NEGLIGIBLE = 0.02
"""A share of importance."""
_WINNER_EDGE, _BEST_EDGE = 0.15, 0.25
"""The parts of a range within which the winner, and the median of the best, are at its edge."""
_OUTERMOST = 4
_TREND = 0.05
"""Results must get better toward an edge, by a trend that chance gives this seldom."""

Configs = Sequence[Mapping[str, Any]]
Side = Literal["low", "high"]


@dataclass
class SpaceAdvice:
    evidence: Literal["enough", "too little", "identical curves"]
    edges: dict[str, Side] = field(default_factory=dict)
    no_difference: list[str] = field(default_factory=list)
    next_space: str | None = None
    """Python source: wider at each edge, and with the winner's value where none differed."""
    changes: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each key that differs there, what it `was` and what it is `now`."""


def advise(
    ranked: Sequence[TrialRecord], importance: Importance | None, declared: Any = None
) -> SpaceAdvice:
    """`ranked` has the best trial first, and includes those that never started.

    `declared` is the space as `Space.to_json` stores it, where it is known.
    """
    started = [trial for trial in ranked if trial.reports]
    if _identical(started):
        return SpaceAdvice("identical curves")
    if importance is None:
        return SpaceAdvice("too little")
    advice, shares = SpaceAdvice("enough"), {each.key: each.share for each in importance.effects}

    explains = importance.explained >= LEAST_EXPLAINED and len(started) >= _FEWEST_TO_RULE_OUT

    def subspace(drawn: Configs, tried: Configs, prefix: str, node: Any) -> dict[str, Any]:
        space: dict[str, Any] = {}
        parts = {str(name): part for name, part in node.get("parts", [])}
        for name in dict.fromkeys(name for config in drawn for name in config):
            values, own = ([c[name] for c in some if name in c] for some in (drawn, tried))
            good = own[: best_tenth(len(own))]
            if all(isinstance(value, Mapping) for value in values):
                space[name] = subspace(values, own, f"{prefix}{name}/", parts.get(name, {}))
                continue
            domain, key = _domain_of(values, parts.get(name, {})), f"{prefix}{name}"
            share = shares.get(key, math.nan) if len(good) >= 3 else math.nan
            was = str(domain)
            if len(good) >= 3 and (side := domain.edge(good)) and _improves_toward(side, own):
                domain.widen(side)
                if str(domain) != was:  # zero, for one, is a limit of its own
                    advice.edges[key] = side
            elif share < _NEGLIGIBLE and explains and domain.spans(good):
                advice.no_difference.append(key)
                domain = _Levels(good[:1])
            if str(domain) != was:
                advice.changes[key] = {"was": was, "now": str(domain)}
            space[name] = Code(domain)
        return space

    configs = [trial.config for trial in ranked]
    tried, root = [trial.config for trial in started], declared["root"] if declared else {}
    advice.next_space = as_python(subspace(configs, tried, "", root), "")
    return advice


def _improves_toward(side: Side, ranked: list[Any]) -> bool:
    """`ranked` are a key's values, the best trial's first. The very outermost must do well too."""
    inward = np.array(ranked, float) * (1 if side == "low" else -1)
    outermost = np.flatnonzero(inward <= np.sort(inward)[:_OUTERMOST].max())
    if (
        not np.ptp(inward)
        or outermost.min() >= best_tenth(len(ranked))
        or np.median(outermost) > len(ranked) / 2
    ):
        return False
    return bool(spearmanr(inward, np.arange(len(ranked)), alternative="greater")[1] <= _TREND)


def _identical(started: Sequence[TrialRecord]) -> bool:
    values = defaultdict(list)
    for trial in started:
        for report in trial.reports:
            values[report.step].append(report.value)
    same = all(value == step[0] for step in values.values() for value in step)
    compared = max(map(len, values.values()), default=0) >= 3
    return same and compared and len({as_python(trial.config) for trial in started}) > 1


def is_logarithmic(values: Sequence[float]) -> bool:
    """Whether they are likelier to be drawn evenly by their logarithm than evenly."""
    numbers = np.unique(np.array(values, float))
    low, high, expected = numbers[0], numbers[-1], len(numbers) / 50
    if not 0 < 4 * low <= high:
        return False
    # A searcher may crowd the top of the range, but its first draws still show at the bottom.
    crowded = np.count_nonzero(numbers < high / 50) > 1 + expected + 2.5 * expected**0.5
    return bool(crowded or np.log(numbers).mean() < math.log((high - low) / math.log(high / low)))


def _domain_of(values: list[Any], declared: Mapping[str, Any]) -> "_Levels | _SampledRange":
    match declared:
        case {"type": "uniform", "low": low, "high": high, "log": log, "step": None}:
            return _SampledRange(low, high, log, 0)
        case {"type": "integers", "first": first, "last": last, "log": log, "step": step}:
            return _SampledRange(first * step, last * step, log, step)
    levels = list({as_python(value): value for value in values}.values())
    numeric = all(map(is_number, levels))
    most = (
        math.inf if declared.get("type") == "choice" else min(MOST_LEVELS, max(2, len(values) / 2))
    )
    if numeric and len(levels) > most:
        return _SampledRange.estimated(values)
    # Text that differs in nearly every trial names it, as a path does, and is no choice.
    names = len(levels) > max(MOST_LEVELS, 0.9 * len(values))
    return _Levels(sorted(levels) if numeric else levels[: 1 if names else None])


@dataclass
class _Levels:
    levels: list[Any]

    def edge(self, good: list[Any]) -> Side | None:
        if len(self.levels) < 3 or not all(map(is_number, self.levels)):
            return None
        at_an_end = good[0] in (self.levels[0], self.levels[-1])
        if not at_an_end or good.count(good[0]) < len(good) * 2 / 3:
            return None
        return "low" if good[0] == self.levels[0] else "high"

    def spans(self, good: list[Any]) -> bool:
        return len(set(map(as_python, good))) > 1

    def widen(self, side: Side) -> None:
        levels = self.levels
        edge, inner = (levels[0], levels[1]) if side == "low" else (levels[-1], levels[-2])
        log = levels[0] > 0 and levels[2] - levels[1] > 1.4 * (levels[1] - levels[0])
        step = min(_integer_step(levels), 1 if log else math.inf)
        self.levels = sorted({*levels, _beyond(edge, inner, log, int(step))})

    def __str__(self) -> str:
        one = len(self.levels) == 1
        return as_python(self.levels[0]) if one else f"tune.choice({as_python(self.levels)})"


@dataclass
class _SampledRange:
    low: Any
    high: Any
    log: bool
    step: int
    """0 for floats."""

    @classmethod
    def estimated(cls, values: list[Any]) -> "_SampledRange":
        seen = cls(min(values), max(values), is_logarithmic(values), _integer_step(values))
        if seen.step:
            return seen
        slack = min(3 / len(values), 0.15)  # n draws fall short of a bound by about 1 / n
        low, high = _roundest(seen.low, seen._at(-slack)), _roundest(seen.high, seen._at(1 + slack))
        return cls(low, high, seen.log, 0)

    def _at(self, unit: float) -> float:
        low, high = self.low, self.high
        return low * (high / low) ** unit if self.log else low + unit * (high - low)

    def edge(self, good: list[Any]) -> Side | None:
        if good[0] <= self._at(_WINNER_EDGE) and np.median(good) <= self._at(_BEST_EDGE):
            return "low"
        high = good[0] >= self._at(1 - _WINNER_EDGE) and np.median(good) >= self._at(1 - _BEST_EDGE)
        return "high" if high else None

    def spans(self, good: list[Any]) -> bool:
        return bool(min(good) < self._at(0.5) < max(good))

    def widen(self, side: Side) -> None:
        setattr(self, side, _beyond(getattr(self, side), self._at(0.5), self.log, self.step))

    def __str__(self) -> str:
        log = "log" * self.log
        if self.step > 1:
            return f"tune.q{log}randint({self.low}, {self.high}, {self.step})"
        if self.step:
            return f"tune.{log}randint({self.low}, {self.high + 1})"
        return f"tune.{log}uniform({self.low}, {self.high})"


def _integer_step(values: list[Any]) -> int:
    """What all are multiples of, or 0 if they are not integers."""
    return math.gcd(*values) if all(isinstance(v, int | np.integer) for v in values) else 0


def _beyond(edge: float, inner: float, log: bool, step: int) -> float:
    """`inner` mirrored in `edge`, but never across 0, nor a fraction up to 1: often hard limits."""
    bound = edge * min(max(edge / inner, 0.1), 10) if log else 2 * edge - inner
    if inner > edge >= 0:
        bound = max(bound, edge / 10, min(edge, step))
    elif 0 <= inner < edge <= 1 and not log:
        bound = min(bound, (1 + edge) / 2)
    return round(bound / step) * step if step else _roundest(bound, bound + (edge - bound) / 4)


def _roundest(near: float, far: float) -> float:
    """The number with the fewest digits between the two, and of those the closest to `near`."""
    near = float(f"{near:.12g}")  # a tenth of 1e-05 is not quite 1e-06
    largest = math.ceil(math.log10(max(abs(near), abs(far)) or 1))
    for power in range(largest, largest - 12, -1):
        multiple = (math.ceil if far > near else math.floor)(round(near / 10**power, 9))
        if min(near, far) <= (rounded := float(f"{multiple}e{power}")) <= max(near, far):
            return rounded
    return float(near)
