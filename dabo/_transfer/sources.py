"""Finds the earlier runs that `warm_start` names, and reads the most related of them."""

import json
import os
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from rich.console import Console
from rich.progress import track

from dabo._history.events import Remembered
from dabo._history.settings import SearchSettings
from dabo._space.encoding import flatten
from dabo._storage.run_record import FOLDER
from dabo._transfer.digest import EarlierTrial, digest_of, digest_of_record
from dabo._transfer.keys import matched_keys
from dabo.errors import DaboError, warn
from dabo.logs import Runs, read_runs, studies_in
from dabo.logs.tables import SUFFIXES
from dabo.record import DamagedRecordError, read_record

Source = str | os.PathLike[str] | Runs

MOST_RUNS = 32
"""That a search learns from, so that its decisions stay quick."""
MOST_ENTRIES = 10_000
_DEPTH = 3
_SHOWS_PROGRESS = 20


class Remembrance(NamedTuple):
    runs: list[Remembered]
    passed_over: int


class _Location(NamedTuple):
    path: Path
    study: str | None = None

    def __str__(self) -> str:
        return str(self.path) + (f" ({self.study})" if self.study else "")


def checked_sources(warm_start: Any) -> list[Source]:
    """A source that is named twice counts once."""
    given = () if warm_start is None else warm_start
    given = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(each, str | os.PathLike | Runs) for each in given):
        raise DaboError(
            "warm_start must be a path, what dabo.logs.read_runs returns, or a list of those, "
            f"not {warm_start!r:.80}"
        )
    return list(
        dict.fromkeys(each if isinstance(each, Runs) else os.fspath(each) for each in given)
    )


def read_sources(
    sources: Sequence[Source],
    settings: SearchSettings,
    keys: Collection[str] | None,
    own_folder: str | None = None,
) -> Remembrance:
    """`keys` are the hyperparameters that vary in this search, if they are known yet."""
    named, entries = [], []
    for source in sources:
        name = source.source if isinstance(source, Runs) else os.fspath(source)
        try:
            inside = [] if isinstance(source, Runs) else list(_entries(name))
            if not inside:
                named.append(_related(_read(source, None, settings), keys))
            entries += [each for each in inside if str(each.path.resolve()) != own_folder]
        except DaboError as error:
            raise DaboError(f"warm_start={name!r}: {error}") from error

    # Tune's folders show their keys at a glance, so the most related need not wait their turn.
    shared = {entry: _shared_keys(entry.path, keys) for entry in entries}
    hopeful = sorted(
        (entry for entry in shared if shared[entry]),
        key=lambda entry: (-shared[entry], -entry.path.stat().st_mtime, str(entry)),
    )
    found, unusable = list(named), len(shared) - len(hopeful)
    quiet, console = len(hopeful) < _SHOWS_PROGRESS, Console(file=sys.stderr)
    for entry in track(hopeful, "Reading earlier runs", console=console, disable=quiet):
        if len(found) < MOST_RUNS:
            try:
                found.append(_related(_read(entry.path, entry.study, settings), keys))
            except (DaboError, OSError):
                unusable += 1
    left_out = len(named) + len(shared) - len(found := found[:MOST_RUNS])
    if left_out:
        warn(
            f"warm_start uses {len(found)} earlier runs. It passes over {unusable:,} that are "
            f"unrelated or unreadable, and {left_out - unusable:,} beyond the limit of {MOST_RUNS}"
        )
    return Remembrance(found, left_out)


def related_beside(experiment: Path, keys: Collection[str]) -> int:
    """How many Tune experiments beside this one share most of its keys. No result is read."""
    others = islice((path for path in experiment.parent.iterdir() if path != experiment), 1000)
    shared = (_shared_keys(path, keys) for path in others if _first_config(path))
    return sum(count > len(keys) / 2 for count in shared)


def _entries(name: str) -> Iterator[_Location]:
    """The searches that a folder or a database holds, or none if it is itself one search."""
    if "://" in name and not name.startswith("sqlite:"):
        return
    path = Path(name.removeprefix("sqlite:///")).expanduser()
    found = list(islice(_searches_in(path, _DEPTH), MOST_ENTRIES + 1))
    if len(found) > MOST_ENTRIES:
        raise DaboError(f"it holds over {MOST_ENTRIES:,} runs: name a smaller folder, or a list")
    if found == [_Location(path)]:
        return
    # A folder of tables or event files may be one search, with a file for each trial.
    plain = not any(entry.study or _is_experiment(entry.path) for entry in found)
    if not plain or any(_is_search(entry) for entry in found[:: 1 + len(found) // 8]):
        yield from found


def _searches_in(path: Path, depth: int) -> Iterator[_Location]:
    if _is_experiment(path):
        yield _Location(path)
    elif path.is_file():
        studies = studies_in(path)
        yield from (_Location(path, study) for study in (studies if len(studies) > 1 else [None]))
    elif path.is_dir():
        for inner in sorted(path.iterdir()):
            if inner.name.startswith("."):
                continue
            if inner.is_file():
                if inner.suffix.lower() in (*SUFFIXES, ".json", ".db", ".log", ".sqlite3"):
                    yield from _searches_in(inner, 0)
            elif depth and (_is_experiment(inner) or _holds_experiments(inner)):
                yield from _searches_in(inner, depth - 1)
            else:
                yield _Location(inner)


def _is_experiment(path: Path) -> bool:
    return (path / FOLDER).is_dir() or any(path.glob("*/result.json"))


def _holds_experiments(path: Path) -> bool:
    return any(path.glob(f"*/{FOLDER}/*.jsonl")) or any(path.glob("*/*/result.json"))


def _is_search(entry: _Location) -> bool:
    with suppress(DaboError, OSError):
        return bool(_read(entry.path, entry.study, SearchSettings()))
    return False


def _first_config(path: Path) -> dict[str, Any]:
    with suppress(StopIteration, OSError, ValueError, AttributeError):
        return flatten(json.loads(next(path.glob("*/params.json")).read_bytes()))
    return {}


def _shared_keys(path: Path, keys: Collection[str] | None) -> float:
    """How many of `keys` a Tune experiment has. Of any other source, all are assumed."""
    theirs = _first_config(path) if keys else None
    return len(matched_keys(keys, theirs)) if keys and theirs else len(keys or "?")


def _related(run: Remembered, keys: Collection[str] | None) -> Remembered:
    if keys and not matched_keys(keys, run.configs):
        raise DaboError(
            f"it varies {', '.join(run.configs)}, and none of this search's {', '.join(keys)}"
        )
    return run


def _read(source: Source, study: str | None, settings: SearchSettings) -> Remembered:
    if not isinstance(source, Runs):
        name = os.fspath(source)
        if not name.startswith("sqlite:"):
            with suppress(DamagedRecordError, NotADirectoryError):
                record = read_record(name)
                return digest_of_record(name, record, [t for t in record.trials if not t.earlier])
        source = _runs(name, study, settings)
    trials = [
        EarlierTrial(run.config, run.steps, run.values, run.status == "finished")
        for run in source.runs
    ]
    name = source.source + (f" ({study})" if study else "")
    return digest_of(name, source.metric, source.mode, trials)


def _runs(path: str, study: str | None, settings: SearchSettings) -> Runs:
    """By this search's metric if it has that, and else by its own."""
    ours = {"metric": settings.metric, "mode": settings.mode}
    attempts: list[dict[str, Any]] = [ours] * bool(settings.metric) + [{}, {"mode": settings.mode}]
    for options in attempts:
        try:
            return read_runs(path, study=study, **options)
        except DaboError as error:
            refusal = error
    raise DaboError(
        f"{refusal}. To choose, pass dabo.logs.read_runs(path, metric=..., step=...) in its place"
    )
