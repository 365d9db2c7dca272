"""Was the space right? A range that the record lacks is estimated, so that any log will do."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from dabo._space.domains import CONTAINERS, MISSING, entries, is_number, like, same_keys
from dabo._text import plain
from dabo.policy import Floats
from dabo.record import Record, TrialRecord
from dabo.report.edges import chances_beyond, scores_of
from dabo.report.importance import Importance, best_tenth
from dabo.report.ranges import Choice, Conditional, Domain, Interval, Side
from dabo.report.snippets import as_code
from dabo.report.space_tree import Path, SpaceTree, value_at
from dabo.report.view import thinned

LEAST_EXPLAINED = 0.25
FEWEST_TRIALS = 4
_FEWEST_TO_RULE_OUT = 30
_NEGLIGIBLE = 0.02
"""A share of importance."""
_LIKELY, _POSSIBLE = 0.4, 0.2
"""The probability of an optimum beyond an edge from which it is named, and left open."""
_OUTER = 1 / 3
"""One of the best three trials must also lie in this part of the values that were tried."""
_MOST_TRIALS, _MOST_KEYS, _MOST_LEVELS = 200, 24, 4
_LEARNING_RATE = re.compile(r"(^|_)(lr|learning_?rate|eta|step_size)$")
_LABEL = re.compile(r"(^|_)(seed|random_state|k?fold|id|idx|index)_*$")
_SIDES: tuple[Side, Side] = ("low", "high")


class Widening(NamedTuple):
    path: Path
    side: Side
    was: Domain
    now: Domain


@dataclass
class SpaceAdvice:
    evidence: Literal["enough", "too little", "identical curves"]
    widenings: list[Widening] = field(default_factory=list)
    possible_edges: dict[str, Side] = field(default_factory=dict)
    fixed: dict[str, tuple[Domain, Any]] = field(default_factory=dict)
    """Each key that made no difference, with its domain and the winner's value."""
    space: dict[str, Any] | None = None
    """For a new run: wider at each edge, and with the winner's value where none differed."""
    wide: dict[str, Any] = field(default_factory=dict)
    """Only wider at each edge..."""
    wider: dict[str, Any] = field(default_factory=dict)
    """...and its parts that have changed, as `set_space` takes them."""
    guessed: list[str] = field(default_factory=list)

    @property
    def is_plain(self) -> bool:
        """Whether `wider` is free of code and objects, so that a run's record can hold it."""
        return _is_plain(self.wider)

    def figures(self) -> dict[str, Any]:
        changed = {key_of(each.path): (each.was, each.now) for each in self.widenings} | self.fixed
        return {
            "evidence": self.evidence,
            "edges": {key_of(each.path): each.side for each in self.widenings},
            "possible_edges": self.possible_edges,
            "no_difference": list(self.fixed),
            "next_space": self.space and as_code(self.space, ""),
            "changes": {
                key: {"was": as_code(was), "now": as_code(now)}
                for key, (was, now) in changed.items()
            },
            "guessed": self.guessed,
        }


class _Searched(NamedTuple):
    path: Path
    domain: Domain
    values: list[Any]
    """Each trial's, or `MISSING` where it has none from this domain."""


def key_of(path: Path) -> str:
    return "/".join(map(str, path))


def advise(
    record: Record, ranked: Sequence[TrialRecord], importance: Importance | None
) -> SpaceAdvice:
    """`ranked` has one trial for each configuration, the best first."""
    started = [trial for trial in ranked if trial.reports]
    if _identical(started):
        return SpaceAdvice("identical curves")
    tree = SpaceTree(record)
    tried = [trial for trial in ranked if trial.reports or trial.fate == "failed"]
    tried = tried[: _MOST_TRIALS // 4] + thinned(tried[_MOST_TRIALS // 4 :], _MOST_TRIALS * 3 // 4)
    keys = list(_keys(tree.root, (), [trial.config for trial in tried]))
    if len(started) < FEWEST_TRIALS or not keys or not record.has_value:
        return SpaceAdvice("too little")
    advice = SpaceAdvice("enough", guessed=list(dict.fromkeys(map(key_of, tree.guessed))))
    for (path, domain, _), side, chance in _edges(keys, scores_of(record, tried)):
        # Zero, for one, is a limit of its own.
        if (wider := domain.widened(side)) != domain and not tree.is_derived(path):
            if chance >= _LIKELY:
                advice.widenings.append(Widening(path, side, domain, wider))
            elif chance >= _POSSIBLE:
                advice.possible_edges[key_of(path)] = side
    swaps = {id(each.was): each.now for each in advice.widenings}
    advice.wide = _swapped(tree.root, swaps)
    advice.wider = _changed(tree.root, advice.wide)
    explains = importance and importance.explained >= LEAST_EXPLAINED
    if importance and explains and len(started) >= _FEWEST_TO_RULE_OUT:
        idle = {each.key for each in importance.effects if each.share < _NEGLIGIBLE}
        for key in keys:
            if key_of(key.path) in idle and id(key.domain) not in swaps and _is_spanned(key):
                swaps[id(key.domain)] = key.values[0]
                advice.fixed[key_of(key.path)] = key.domain, key.values[0]
                advice.possible_edges.pop(key_of(key.path), None)
    advice.space = _swapped(tree.root, swaps)
    return advice


def _keys(part: Any, path: Path, configs: Sequence[Any]) -> Iterator[_Searched]:
    """A trial whose configuration is `MISSING` took another branch of a choice."""
    if type(part) in CONTAINERS:
        for name, own in entries(part).items():
            yield from _keys(own, (*path, name), configs)
    elif isinstance(part, Conditional):
        for levels, branch in part.branches:
            taken = [each if value_at(each, part.path) in levels else MISSING for each in configs]
            yield from _keys(branch, path, taken)
    elif isinstance(part, Choice) and any(map(_has_domains, part.options)):
        values = [value_at(config, path) for config in configs]
        taken = [
            next((i for i, own in enumerate(part.options) if _fits(own, v)), -1) for v in values
        ]
        yield _Searched(path, Domain(), [str(branch) for branch in taken])
        for index, option in enumerate(part.options):
            own = [
                config if i == index else MISSING for i, config in zip(taken, configs, strict=True)
            ]
            yield from _keys(option, path, own)
    elif isinstance(part, Domain):
        yield _Searched(path, part, [value_at(config, path) for config in configs])


def _has_domains(part: Any) -> bool:
    return isinstance(part, Domain) or any(map(_has_domains, entries(part).values()))


def _is_plain(part: Any) -> bool:
    if isinstance(part, Choice) or type(part) in CONTAINERS:
        return all(map(_is_plain, entries(getattr(part, "options", part)).values()))
    return part is None or isinstance(part, Interval | str | int | float)


def _fits(part: Any, value: Any) -> bool:
    if type(part) in CONTAINERS:
        items = entries(value)
        return same_keys(part, value) and all(_fits(part[name], items[name]) for name in items)
    if isinstance(part, Interval):
        return is_number(value) and part.low <= value <= part.high
    if isinstance(part, Choice):
        return any(_fits(option, value) for option in part.options)
    return value is not MISSING and (isinstance(part, Domain) or as_code(part) == as_code(value))


def _places(key: _Searched) -> Floats | None:
    places = key.domain.places([value if is_number(value) else np.nan for value in key.values])
    return None if places is None or len(np.unique(places[np.isfinite(places)])) < 2 else places


def _edges(keys: list[_Searched], scores: Floats) -> Iterator[tuple[_Searched, Side, float]]:
    """Each range's likelier edge. A category has none, but may explain the scores."""
    columns: list[tuple[_Searched | None, Floats]] = []
    for key in keys:
        if (places := _places(key)) is not None:
            columns.append((None if _LABEL.search(plain(key_of(key.path))) else key, places))
            continue
        levels = np.array([as_code(value) for value in key.values])
        common = Counter(levels.tolist()).most_common(_MOST_LEVELS + 1)[1:]
        columns += [(None, 1.0 * (levels == level)) for level, _ in common]

    def trend(places: Floats) -> float:
        centred = np.nan_to_num(places - np.nanmean(places))
        return abs(centred @ scores) / np.linalg.norm(centred).item()

    if not (columns := sorted(columns, key=lambda column: -trend(column[1]))[:_MOST_KEYS]):
        return
    rates = [bool(own and _LEARNING_RATE.search(plain(key_of(own.path)))) for own, _ in columns]
    chances = chances_beyond([places for _, places in columns], rates, scores)
    for (own, places), pair in zip(columns, chances, strict=True):
        outward = places if pair.argmax() else 1 - places
        outward = outward[np.argsort(scores)][np.isfinite(outward[np.argsort(scores)])]
        is_out = outward[:3].max() >= outward.max() - _OUTER * np.ptp(outward)
        if own and is_out and len(outward) >= FEWEST_TRIALS:
            yield own, _SIDES[pair.argmax()], float(pair.max())


def _is_spanned(key: _Searched) -> bool:
    """Whether the best trials lie all over a domain that every trial had, and that was covered."""
    good, domain = key.values[: best_tenth(len(key.values))], key.domain
    if any(value is MISSING for value in key.values):
        return False
    if isinstance(domain, Interval):
        return all(map(is_number, good)) and bool(min(good) < domain.at(0.5) < max(good))
    drawn = set(map(as_code, key.values))
    covered = isinstance(domain, Choice) and drawn >= set(map(as_code, domain.options))
    return covered and len(set(map(as_code, good))) > 1


def _swapped(part: Any, swaps: Mapping[int, Any]) -> Any:
    """With another part for each domain whose identity is among `swaps`."""
    if type(part) in CONTAINERS:
        return like(part, [_swapped(own, swaps) for own in entries(part).values()])
    if isinstance(part, Domain) and id(part) in swaps:
        return swaps[id(part)]
    if isinstance(part, Choice):
        return replace(part, options=_swapped(part.options, swaps))
    if isinstance(part, Conditional):
        return replace(part, branches=_swapped(part.branches, swaps))
    return part


def _changed(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _changed(old[name], part) if isinstance(part, dict) else part
        for name, part in new.items()
        if as_code(part) != as_code(old[name])
    }


def _identical(started: Sequence[TrialRecord]) -> bool:
    values = defaultdict(list)
    for trial in started:
        for report in trial.reports:
            values[report.step].append(report.value)
    same = all(value == step[0] for step in values.values() for value in step)
    compared = max(map(len, values.values()), default=0) >= 3
    return same and compared and len({as_code(trial.config) for trial in started}) > 1
