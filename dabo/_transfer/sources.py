"""Finds the earlier runs that `warm_start` names, and reads the most related of them."""

import json
import os
import sys
from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from rich.console import Console
from rich.progress import track

from dabo._history.events import Config, Remembered
from dabo._history.settings import SearchSettings
from dabo._space.encoding import flatten
from dabo._transfer.keys import matched_keys
from dabo._transfer.locations import (
    Location,
    is_experiment,
    local_path,
    searches_in,
    without_credentials,
)
from dabo._transfer.reading import EarlierRun, read_earlier
from dabo._transfer.scope import Scope
from dabo.errors import DaboError, warn
from dabo.logs import Runs, read_runs, studies_in

MOST_RUNS = 32
"""That a search learns from, so that its decisions stay quick."""
_SHOWS_PROGRESS = 20


@dataclass(frozen=True, repr=False)
class Named:
    """A source that pickles as where it lies: with no credentials, and none of its contents."""

    name: str
    runs: Runs | None = None
    arguments: dict[str, Any] | None = None
    """With which to read `runs` again."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Named, (without_credentials(self.name), None, self.arguments)

    def __deepcopy__(self, memo: object) -> "Named":
        return self

    def __repr__(self) -> str:
        return repr(without_credentials(self.name))

    def read(self, settings: SearchSettings) -> EarlierRun:
        runs = self.runs or (read_runs(**self.arguments) if self.arguments else None)
        return read_earlier(runs or self.name, None, settings)

    @property
    def identity(self) -> Hashable:
        given = self.arguments or {}
        if (self.runs and not given) or (path := local_path(self.name)) is None:
            return self.runs or self.name.rstrip("/")
        is_whole = path.is_dir() and is_experiment(path)
        is_whole |= path.is_file() and len(studies_in(path)) == 1
        return Location(path, None if is_whole else given.get("study")).identity


Source = str | os.PathLike[str] | Runs | Named


class Remembrance(NamedTuple):
    runs: list[Remembered]
    passed_over: int


def checked_sources(warm_start: Any) -> list[Named]:
    """What to hold in place of the argument, in anything that is pickled."""
    given = () if warm_start is None else warm_start
    given = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(each, str | os.PathLike | Runs | Named) for each in given):
        raise DaboError(
            "warm_start must be a path, what dabo.logs.read_runs returns, or a list of those, "
            f"not {warm_start!r:.80}"
        )
    return list(map(_named, given))


def _named(source: Source) -> Named:
    if isinstance(source, Runs):
        return Named(source.source, source, dict(source.arguments or {}))
    return source if isinstance(source, Named) else Named(os.fspath(source))


def read_sources(
    sources: Sequence[Source],
    settings: SearchSettings,
    samples: Sequence[Config],
    own_folder: str | None = None,
    restored: bool = False,
) -> Remembrance:
    """`samples` are configurations of this search.

    What a new run finds in its `own_folder` is an earlier run of the same name. What a `restored`
    one finds there is itself.
    """
    scope = Scope(samples, settings)
    found, passed_over = earlier_runs(sources, settings, scope, own_folder, restored)
    return Remembrance([scope.kept(run) for run in found], passed_over)


def earlier_runs(
    sources: Sequence[Source],
    settings: SearchSettings,
    scope: Scope | None,
    own_folder: str | None = None,
    restored: bool = False,
) -> tuple[list[EarlierRun], int]:
    """Those that are used, and the number of the others."""
    own = Location(Path(own_folder)).identity if own_folder else None
    found, entries, seen = [], dict[Hashable, Location](), {own} if restored else set()
    # Runs that the user has read come first, since those say which metric is meant.
    for source in sorted(map(_named, sources), key=lambda each: each.arguments is None):
        try:
            if inside := _entries(source, own):
                entries = {entry.identity: entry for entry in inside} | entries
            elif source.identity not in seen:
                seen.add(source.identity)
                found.append(_related(source.read(settings), scope))
        except (DaboError, OSError) as error:
            reason = str(error).replace(source.name, without_credentials(source.name))
            raise DaboError(f"warm_start={source!r}: {reason}") from error

    # Tune's folders show their keys at a glance, so the most related need not wait their turn.
    keys = scope.keys if scope else None
    shared = {each: _shared_keys(entries[each].path, keys) for each in entries.keys() - seen}
    hopeful = sorted(
        (each for each in shared if shared[each]),
        key=lambda each: (-shared[each], -entries[each].path.stat().st_mtime, str(entries[each])),
    )
    unusable, count = set(shared).difference(hopeful), len(found) + len(shared)
    quiet, console = len(hopeful) < _SHOWS_PROGRESS, Console(file=sys.stderr)
    for each in track(hopeful, "Reading earlier runs", console=console, disable=quiet):
        if len(found) < MOST_RUNS:
            path, study = entries[each]
            try:
                found.append(_related(read_earlier(str(path), study, settings), scope))
            except (DaboError, OSError):
                unusable.add(each)
    # Its own folder is there, and empty, the first time too.
    left_out = count - (own in unusable) - len(found := found[:MOST_RUNS])
    if left_out:
        useless = len(unusable - {own})
        warn(
            f"warm_start uses {len(found)} earlier runs. It passes over {useless:,} that are "
            f"unrelated or unreadable, and {left_out - useless:,} beyond the limit of {MOST_RUNS}"
        )
    return found, left_out


def related_beside(experiment: Path, keys: Collection[str]) -> int:
    """How many Tune experiments beside this one share most of its keys. No result is read."""
    beside = filter(_first_config, islice(experiment.parent.iterdir(), 1000))
    others = {path.resolve() for path in beside} - {experiment.resolve()}
    return sum(_shared_keys(path, keys) > len(keys) / 2 for path in others)


def _entries(source: Named, own: Hashable) -> list[Location]:
    """The searches that a folder or a database holds, or none if it is itself one search."""
    if source.arguments is not None or (path := local_path(source.name)) is None:
        return []
    found = searches_in(path)
    if found == [Location(path)] and found[0].identity != own:
        return []
    # A folder of tables or event files may be one search, with a file for each trial.
    plain = not any(entry.study or is_experiment(entry.path) for entry in found)
    return found if not plain or any(map(_is_search, found[:: 1 + len(found) // 8])) else []


def _is_search(entry: Location) -> bool:
    with suppress(DaboError, OSError):
        return bool(read_earlier(str(entry.path), entry.study, SearchSettings()))
    return False


def _first_config(path: Path) -> dict[str, Any]:
    with suppress(StopIteration, OSError, ValueError, AttributeError):
        return flatten(json.loads(next(path.glob("*/params.json")).read_bytes()))
    return {}


def _shared_keys(path: Path, keys: Collection[str] | None) -> float:
    """How many of `keys` a Tune experiment has. Of any other source, all are assumed."""
    theirs = _first_config(path) if keys else None
    return len(matched_keys(keys, theirs)) if keys and theirs else len(keys or "?")


def _related(run: EarlierRun, scope: Scope | None) -> EarlierRun:
    if scope and not scope.kept(run).configs:
        ours = f"this search's {', '.join(scope.keys)}" if scope.keys else "them is a number"
        raise DaboError(f"it varies {', '.join(run.digest.configs)}, and none of {ours}")
    return run
