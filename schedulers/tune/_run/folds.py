"""Tune's own ways to repeat a configuration, `Repeater` and `constant_grid_search`, as `repeat`."""

import re
from typing import Any

from ray.tune.experiment import Trial

from dabo._history.settings import Repetition, checked_repeat
from dabo._ray.samples import Folds, SampleSource, folds_of_repeater, grids_of
from dabo._ray.trials import unresolved_config
from dabo.errors import warn

_FOLD = re.compile(
    r"fold|seed|repeat|repetition|replica|random_state|(^|[\W_])(cv|split|rng|rep|run)s?(_?(i|id|idx|index|\d+))?$",
    re.I,
)
_SIZE = re.compile(r"layer|depth|block|head|size|(^|[\W_])(n|num|max|min)_", re.I)


def folds_as_repeat(source: SampleSource, first: Trial) -> Repetition | None:
    """Have the `source` supply configurations without their folds, and return those."""
    folds = folds_of_repeater(source.algorithm) or folds_among(*grids_of(source.algorithm))
    if not (folds and source.spec):
        return None
    try:
        source.resolve(folds.removed(unresolved_config(first)))
    except (LookupError, AttributeError):
        _advise(folds.key, "a sample_from function reads it")
        return None
    source.folds = folds
    return checked_repeat({folds.key: folds.values})


def folds_among(grids: dict[str, tuple[Any, ...]], is_constant: bool) -> Folds | None:
    """A grid may as well hold hyperparameters, so its name and its values decide."""
    plain = {key: values for key, values in grids.items() if _could_be_folds(key, values)}
    named = [
        key for key, values in plain.items() if _FOLD.search(key) or _FOLD.search(str(values[0]))
    ]
    counted = [key for key, values in plain.items() if _count_up(values)]
    if not is_constant:
        for key in named:
            _advise(key, "constant_grid_search is off")
        return None
    if not (found := named or counted):
        for key in plain if len(grids) == 1 else ():
            _advise(key, "neither its name nor its values are those of folds")
        return None
    for key in found[1:]:
        _advise(key, f"only one key can be repeated, and that is {found[0]!r}")
    if not named:
        warn(
            f"{found[0]!r} is taken for a fold, as repeat= would, so a configuration is worth its "
            "mean over it. To search it instead, turn constant_grid_search off"
        )
    return Folds(found[0], plain[found[0]])


def _could_be_folds(key: str, values: tuple[Any, ...]) -> bool:
    labels = all(type(value) in (int, str) or hasattr(value, "__index__") for value in values)
    switches = any(isinstance(value, bool) for value in values)
    return labels and not switches and len(set(values)) == len(values) > 1 and not _SIZE.search(key)


def _count_up(values: tuple[Any, ...]) -> bool:
    return values in (tuple(range(len(values))), tuple(range(1, len(values) + 1)))


def _advise(key: str, why: str) -> None:
    warn(
        f"{key!r} is searched as a hyperparameter, since {why}. If it is a fold or a seed, the "
        f"easiest will win: take it out of the space, and pass repeat={{{key!r}: [...]}}"
    )
