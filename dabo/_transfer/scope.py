"""The keys and values of this search, which are all that it keeps of an earlier run."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from dabo._history.events import Config, Remembered
from dabo._history.settings import SearchSettings
from dabo._space import literals
from dabo._space.encoding import Encoder, Leaf, flatten
from dabo._text import plain
from dabo._transfer.keys import matched_keys
from dabo._transfer.reading import EarlierRun

_NO_PART_OF_THE_TASK = re.compile(
    r"seed|random_state|(^|_)(k?folds?|rep(eat|etition|licate)|id|idx|index|path|dir|version|date"
    r"|timestamp|pid|port|(local|node)_rank|device|cuda|[cg]pus?|workers|threads|jobs|verbose)"
    r"\d*(_|$)"
    r"|(^|_)(log|logging|print|save|checkpoint)_(every|interval|freq|steps)|^(run|trial|split)$"
)
_WORD = re.compile(r"[A-Za-z][\w.-]{0,23}")
_CREDENTIAL = re.compile(r"pass|pwd|secret|token$|key|auth|cred")


class Scope:
    def __init__(self, samples: Sequence[Config], settings: SearchSettings) -> None:
        """`samples` are configurations of this search. `settings` may declare its space too."""
        self._repeated = settings.repeat and settings.repeat[0]
        declared: dict[str, set[Leaf]] = defaultdict(set)
        for key, value in _extremes(settings.space["root"], "") if settings.space else ():
            declared[key].add(value)
        varying = [*Encoder(samples).keys, *(key for key in declared if len(declared[key]) > 1)]
        self._values = declared
        for sample in samples:
            for key, value in flatten(sample).items():
                self._values[key].add(value)
        self._is_known = bool(varying)
        self.keys = list(dict.fromkeys(varying or self._values))
        """Those that vary. One sample, as from a searcher, does not show which: then it is all."""

    def kept(self, run: EarlierRun) -> Remembered:
        """Its `configs` have this search's keys, and so are empty if the two share none."""
        theirs = run.digest.configs
        shared = matched_keys(self.keys, theirs) if self.keys else {key: key for key in theirs}
        configs = {
            ours: [value if self._may_keep(ours, value) else None for value in theirs[key]]
            for key, ours in shared.items()
        }
        configs = {key: own for key, own in configs.items() if len(set(own)) > 1}
        return replace(run.digest, configs=configs, moved=self._has_moved(run))

    def _may_keep(self, key: str, value: Leaf | None) -> bool:
        """Text that this search does not take teaches nothing, and may be someone's password."""
        if not isinstance(value, str) or value in ("True", "False", *self._values.get(key, ())):
            return True
        may_be_a_choice = key in self.keys and not self._is_known and _WORD.fullmatch(value)
        return bool(may_be_a_choice and not _CREDENTIAL.search(plain(key)))

    def _has_moved(self, run: EarlierRun) -> bool:
        for key, ours in matched_keys(self._values, [*run.constants, *run.digest.configs]).items():
            numbers = [value for value in self._values[ours] if not isinstance(value, str)]
            theirs = run.constants.get(key, "it varied")
            is_a_label = ours == self._repeated or _NO_PART_OF_THE_TASK.search(plain(ours))
            if numbers and not isinstance(theirs, str) and not is_a_label:
                nearest = min(max(theirs, min(numbers)), max(numbers))
                if not math.isclose(theirs, nearest, rel_tol=1e-6):
                    return True
        return False


def _extremes(node: Mapping[str, Any], key: str) -> Iterator[tuple[str, Leaf]]:
    """Each choice and both ends of each range in a stored space, by flattened key."""
    match node:
        case {"type": "uniform", "low": low, "high": high}:
            yield from ((key, low), (key, high))
        case {"type": "integers", "first": first, "last": last, "step": step}:
            yield from ((key, first * step), (key, last * step))
        case {"type": "stepped", "origin": origin, "step": step, "count": count}:
            yield from ((key, origin), (key, origin + (count - 1) * step))
        case {"type": "normal"}:
            yield from ((key, -math.inf), (key, math.inf))
        case {"type": "constant", "value": value}:
            yield from flatten({key: literals.from_json(value)}).items()
        case {"options": options}:
            for option in options:
                yield from _extremes(option, key)
        case {"parts": parts}:
            for name, part in parts:
                yield from _extremes(part, f"{key}/{name}" if key else str(name))
