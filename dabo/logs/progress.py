"""The step and the planned end by what they hold, where their names are not known ones."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dabo._space.encoding import flatten
from dabo.logs import names
from dabo.logs.log import Log
from dabo.logs.metrics import is_metric


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SAME_UNIT = dict.fromkeys(_set("iter iteration it itr update timestep"), "step") | {"ep": "epoch"}
_UNITS = _set("step epoch episode round batch token frame sample example image generation")
_OTHER_RISING = _set(
    "time sec second ms minute hour elapsed clock wall runtime duration timestamp ts date eta lr "
    "rate mem memory byte kb mb gb rss size len length best percent pct seed fold correct"
)
"""Words for what rises during a run and is not its progress."""
_LIMITS_OF_THE_RUN = _set("total planned budget")
_LIMITS = _LIMITS_OF_THE_RUN | _set("max plan limit horizon target final last end stop until goal")
_AMOUNTS = _set("num n nb number count of for train training trainer run")
_OTHER_AMOUNTS = _set(
    "warmup warm eval val test log logging save checkpoint every interval freq frequency period "
    "patience per decay accum accumulation start first min size bs batchsize dim hidden width "
    "depth unit layer head channel class vocab param seq len context buffer seed fold port id"
)
_UNIX_SECONDS = 10**9
_FURTHEST = 100
"""A setting that nothing but its value marks as the end lies at most this many times as far."""


class PlannedEnd(NamedTuple):
    key: str
    """Flattened."""
    short: float
    """By how much the last step falls short of its value: 100 epochs counted from 0 end at 99."""


def counters(log: Log, ids: np.ndarray, taken: Collection[str | None] = ()) -> list[str]:
    """The columns that count up within each run. Those named after a unit of work come first."""
    order = np.argsort(ids, kind="stable")
    found = [
        column
        for column in log.columns
        if column not in taken
        and not (names.is_bookkeeping(column) or is_metric(column))
        and _OTHER_RISING.isdisjoint(_words(column))
        and log.is_numeric(column)
        and _counts(log.numbers(column)[order], ids[order], has_unit(column))
    ]
    return sorted(found, key=lambda column: not has_unit(column))


def has_unit(name: str) -> bool:
    return not _UNITS.isdisjoint(_words(name))


def _counts(values: np.ndarray, ids: np.ndarray, has_unit: bool) -> bool:
    """It rises by one amount, or by whole numbers that do not dwindle as a learning curve's do."""
    values, ids = values[np.isfinite(values)], ids[np.isfinite(values)]
    gaps = np.diff(values)
    within = np.diff(ids) == 0
    rises, falls = within & (gaps > 0), within & (gaps < 0)
    if rises.sum() < (1 if has_unit else 2) or falls.sum() > rises.sum() / 2:
        return False
    low, span, sizes = values.min(), np.ptp(values), gaps[rises]
    if low < 0 or values.max() < 1 or (low > max(_UNIX_SECONDS, 10 * span) and not has_unit):
        return False
    # It goes back only to resume from an earlier step, or to begin the next run.
    seen, landings = pd.Series(values).duplicated().to_numpy()[1:], values[1:]
    if (falls & ~seen & (landings > low + 2 * np.median(sizes))).any() and not has_unit:
        return False
    if np.allclose(sizes, sizes[0]):
        return True
    early = landings[rises] <= np.median(landings[rises])
    keeps_pace = early.all() or sizes[~early].mean() >= 0.6 * sizes[early].mean()
    return bool((values % 1 == 0).all() and (has_unit or (keeps_pace and low <= span)))


def planned_end(
    configs: Sequence[dict], curves: Sequence[np.ndarray], step: str, columns: Collection[str]
) -> PlannedEnd | None:
    """The setting that no run passes, if there is a sign that it is their end.

    In order of strength: its name limits the step's unit; runs end at it; or the log repeats it in
    one of its `columns`, as a multiple of a stride above 1, and no other setting is like that.
    """
    lasts, from_zero = np.array([own[-1] for own in curves]), min(own[0] for own in curves) == 0
    gaps = np.diff(max(curves, key=len))
    gap, stride = (gaps.max(), np.median(gaps)) if len(gaps) else (1, 1)
    # Steps that come unevenly, as at the ends of episodes, still run up to a round number.
    grid = stride if 2 * np.sum(gaps == stride) > len(gaps) else 10 ** np.ceil(np.log10(stride))
    flat = [flatten(config) for config in configs]
    signs: dict[PlannedEnd, tuple[int, bool, bool]] = {}
    for key in dict.fromkeys(key for config in flat for key in config):
        naming = _limits(key, step)
        if not (naming or _may_be_an_end(key, step)):
            continue
        ends = np.array([_whole(config.get(key)) for config in flat])
        if np.isnan(ends).all() or (lasts >= ends + gap).any():
            continue
        is_short = from_zero and (lasts + stride == ends).any() and not (lasts >= ends).any()
        reached = set(ends[lasts + stride * is_short >= ends].tolist())
        # One of several widths may equal the number of epochs by chance.
        is_reached = len(reached) >= min(2, len(set(ends[~np.isnan(ends)].tolist())))
        is_on_grid = stride > 1 and ((ends % grid == 0) & (ends <= _FURTHEST * lasts)).all()
        short = stride if is_short else float(from_zero and "epoch" in _words(step))
        signs[PlannedEnd(key, short)] = naming, is_reached, bool(is_on_grid and key in columns)
    strongest = max(signs.values(), default=())
    best = [end for end in signs if signs[end] == strongest]
    return best[0] if any(strongest[:2]) or (any(strongest) and len(best) == 1) else None


def _limits(key: str, step: str) -> int:
    """2 for `total_iters` beside `env_steps`, 1 for `n_frames` beside `frames_seen`, and else 0."""
    words, own = _words(key), _words(step)
    own = (own if own & _UNITS else own | {"step"}) - _LIMITS - _AMOUNTS
    if names.plain(step) in ("training_iteration", "row"):  # they count reports, of any unit
        return 0
    if not (words <= own | _LIMITS | _AMOUNTS and words & (own | _LIMITS_OF_THE_RUN)):
        return 0
    return 1 + bool(words & _LIMITS)


def _may_be_an_end(key: str, step: str) -> bool:
    """It is not an amount of something else."""
    words, units = _words(key), _words(step) & _UNITS
    is_alike = not (units and words & _UNITS - units) or names.plain(step) == "training_iteration"
    return is_alike and _OTHER_AMOUNTS.isdisjoint(words)


def _words(name: str) -> frozenset[str]:
    """Of its last part, in the singular, with one word for each unit."""
    words = names.plain(name.replace(".", "/").rpartition("/")[2]).split("_")
    known = _UNITS | _OTHER_RISING | _OTHER_AMOUNTS | _SAME_UNIT.keys()
    singular = (
        next((form for form in (word, word[:-1], word[:-2]) if form in known), word)
        if word.endswith("s")
        else word
        for word in words
    )
    return frozenset(_SAME_UNIT.get(word, word) for word in singular)


def _whole(value: Any) -> float:
    return float(value) if isinstance(value, int | float) and value % 1 == 0 else np.nan
