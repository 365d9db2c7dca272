"""Earlier curves as free trials of this run, in its units and with its space's keys."""

import math
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ray.tune.experiment import Trial

from dabo._history.events import Added, Bound, Config
from dabo._ray.samples import SampleSource
from dabo._scheduling.search import Search
from dabo._space.literals import token
from dabo.errors import DaboError, warn
from dabo.logs import Runs
from dabo.schedulers.tune._run.baseline import space_samples
from dabo.schedulers.tune._run.earlier_logs import EarlierLogs, EarlierTrial, read_earlier
from dabo.schedulers.tune._run.reports import read_report, replay
from dabo.schedulers.tune.settings import Settings

Key = tuple[Any, ...]


def warm_start(
    search: Search, settings: Settings, source: SampleSource | None, first: Trial
) -> None:
    """`first` is Tune's first sample. Without a `source` it is all that is known of the space."""
    samples, proposing = [first.config], search.candidates.space is not None
    if source and source.spec:
        samples = space_samples(source, first, search.state.rng())
        samples = [each if proposing else source.resolve(each, calling=False) for each in samples]
    keys = SpaceKeys(samples)
    for origin in settings.warm_starts:
        name = f"warm_start={origin.source if isinstance(origin, Runs) else os.fspath(origin)!r}"
        try:
            trials = _in_our_units(read_earlier(origin, settings), search, settings, name)
        except DaboError as error:
            raise DaboError(f"{name}: {error}") from error
        if lacking := keys.lacking([trial.config for trial in trials]):
            warn(f"{name} has no {', '.join(lacking)}, so it teaches nothing about that")
        for trial in trials:
            found = keys.found(trial.config)
            sample = _nested(keys.fixed | found)
            sample = source.with_placeholders(sample) if source and proposing else sample
            index = _add(search, trial.name, sample)
            search.log(Bound(index, _nested(found)))
            replay(search, settings, index, trial.rows)
            search.end(index, "killed", "it ran in an earlier experiment")
    search.configure(clock="borrowed")


def _add(search: Search, name: str, sample: Config) -> int:
    try:
        return search.add(sample, earlier=True, id=name, name=name, folder=name)
    except (DaboError, LookupError, TypeError):  # it lacks what `max_t` takes a length from
        search.log(Added(len(search.state.trials), sample, name, name, name, earlier=True))
        return len(search.state.trials) - 1


def _in_our_units(
    logs: EarlierLogs, search: Search, settings: Settings, name: str
) -> list[EarlierTrial]:
    """The trials that have a value, with their progress under `time_attr`."""
    theirs, ours = replace(settings, time_attr=logs.step), settings.time_attr
    read = [[read_report(row, theirs) for row in trial.rows] for trial in logs.trials]
    valued = [[at for at, value in own if at is not None and value is not None] for own in read]
    if not (axis := sorted({at for own in valued for at in own})):
        raise DaboError(f"none of its reports has both {settings.metric!r} and {logs.step!r}")
    trials = [trial for trial, own in zip(logs.trials, valued, strict=True) if own]
    if logs.step == ours and not (ours == "training_iteration" and axis[0] == 0):
        return trials

    longest = search.state.settings.max_t
    length = longest and search.state.progress(longest)
    shift = (axis[1] if len(axis) > 1 else 1) if axis[0] == 0 else 0
    fits = all(at % 1 == 0 for at in axis) and axis[-1] + shift <= (length or 0)
    if ours == "training_iteration" and fits:
        places = {at: at + shift for at in axis}
    elif length:
        stretch = length / (axis[-1] + shift)
        places = {at: math.ceil(round((at + shift) * stretch, 6)) for at in axis}
        if places != {at: at for at in axis}:
            warn(
                f"{name} counts {logs.step!r}, not {ours!r}, so its last ({axis[-1]:g}) is taken "
                f"for the end of a full trial ({length:g})"
            )
    elif ours == "training_iteration":
        places = {at: count for count, at in enumerate(axis, 1)}
    else:
        raise DaboError(f"it counts {logs.step!r}, not {ours!r}: set max_t to relate the two")

    def placed(trial: EarlierTrial) -> EarlierTrial:
        """Rows that fall on one step become one, in which the last counts."""
        rows: dict[float, dict[str, Any]] = {}
        place = places[axis[0]]
        for row in trial.rows:
            place = places.get(row.get(logs.step, math.nan), place)
            rows.setdefault(place, {}).update({**row, ours: place, "time_this_iter_s": None})
        return trial._replace(rows=list(rows.values()))

    return list(map(placed, trials))


class SpaceKeys:
    """The keys of this run's space. Other logs may have `Model.LR` or `lr` for `model/lr`."""

    def __init__(self, samples: list[Config]) -> None:
        self._values: dict[Key, list[Any]] = {}
        for sample in samples:
            for key, value in _leaves(sample):
                self._values.setdefault(key, []).append(value)
        self.fixed = {
            key: values[0]
            for key, values in self._values.items()
            if len(values) == len(samples) > 1 and len(set(map(token, _distinct(values)))) == 1
        }
        self._endings = [_words(key)[-1] for key in self._values]

    def lacking(self, configs: list[Config]) -> list[str]:
        """The keys that vary here, and that none of `configs` has."""
        known = {key for config in configs for key in self.found(config)} | self.fixed.keys()
        return ["/".join(map(str, key)) for key in self._values if key not in known]

    def found(self, config: Config) -> dict[Key, Any]:
        """The values that `config` has for the space's keys."""
        theirs, found = {_words(key): value for key, value in _leaves(config)}, {}
        for key in self._values:
            words = _words(key)
            alike = [other for other in theirs if other[-1] == words[-1]]
            if words in theirs:
                found[key] = theirs[words]
            elif len(alike) == 1 == self._endings.count(words[-1]):
                found[key] = theirs[alike[0]]
        return found


def _nested(values: dict[Key, Any]) -> Config:
    config: Config = {}
    for key, value in values.items():
        branch = config
        for part in key[:-1]:
            if not isinstance(branch.get(part), dict):  # another branch of a choice has a value
                branch[part] = {}
            branch = branch[part]
        branch.setdefault(key[-1], value)
    return config


def _distinct(values: list[Any]) -> list[Any]:
    return list({id(value): value for value in values}.values())


def _leaves(config: Mapping[Any, Any], path: Key = ()) -> Iterator[tuple[Key, Any]]:
    for name, value in config.items():
        if type(value) is dict and value:
            yield from _leaves(value, (*path, name))
        else:
            yield (*path, name), value


def _words(key: Key) -> tuple[str, ...]:
    return tuple(re.split(r"[./]", "/".join(map(str, key)).casefold().replace("-", "_")))
