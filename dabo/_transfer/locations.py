"""Where earlier runs lie: each search in a folder or a database, once, whatever links to it."""

import os
import re
from collections.abc import Hashable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dabo._storage.run_record import FOLDER
from dabo.errors import DaboError
from dabo.logs import studies_in
from dabo.logs.tables import SUFFIXES

MOST_ENTRIES = 10_000
_DEPTH = 3
_FILES = (*SUFFIXES, ".json", ".db", ".log", ".sqlite", ".sqlite3")


class Location(NamedTuple):
    path: Path
    study: str | None = None

    def __str__(self) -> str:
        return str(self.path) + (f" ({self.study})" if self.study else "")

    @property
    def identity(self) -> Hashable:
        """Equal for all names of one search."""
        if not self.path.exists():
            return self
        status = self.path.stat()
        return status.st_dev, status.st_ino or self.path.resolve(), self.study


def local_path(name: str) -> Path | None:
    """None for a URI of other storage."""
    name = re.sub(r"^sqlite:/{1,3}|^file://", "", name)
    return None if "://" in name else Path(name).expanduser()


def without_credentials(name: str) -> str:
    return re.sub(r"(?<=://)[^?#]*@", "", name) if local_path(name) is None else name


def searches_in(path: Path) -> list[Location]:
    """A search that has links to it, or into it, is listed under its own name."""
    found = list(islice(_walk(path, _DEPTH, set()), MOST_ENTRIES + 1))
    if len(found) > MOST_ENTRIES:
        raise DaboError(f"it holds over {MOST_ENTRIES:,} runs: name a smaller folder, or a list")
    real = {entry: entry.path.resolve() for entry in found}
    listed, distinct = set(real.values()), dict[Hashable, Location]()
    for entry in sorted(found, key=lambda each: each.path.is_symlink()):
        if listed.isdisjoint(real[entry].parents) or is_experiment(entry.path):
            distinct.setdefault(entry.identity, entry)
    return list(distinct.values())


def _walk(path: Path, depth: int, visited: set[Path]) -> Iterator[Location]:
    if is_experiment(path):
        yield Location(path)
    elif path.is_file():
        studies = studies_in(path)
        yield from (Location(path, study) for study in (studies if len(studies) > 1 else [None]))
    elif path.is_dir():
        visited.add(path.resolve())
        for inner in sorted(path.iterdir(), key=lambda each: (each.is_symlink(), each)):
            if inner.name.startswith(".") or not os.access(inner, os.F_OK):
                continue
            if inner.is_file():
                if inner.suffix.lower() in _FILES:
                    yield from _walk(inner, 0, visited)
            elif inner.resolve() in visited or path.resolve().is_relative_to(inner.resolve()):
                continue
            elif depth and (is_experiment(inner) or _holds_experiments(inner)):
                yield from _walk(inner, depth - 1, visited)
            else:
                yield Location(inner)


def is_experiment(path: Path) -> bool:
    """A folder of experiments is none, even if it has a link to a trial."""
    results = path.glob("*/result.json")
    if (path / FOLDER).is_dir() or any(not file.parent.is_symlink() for file in results):
        return True
    return any(path.glob("*/result.json")) and not _holds_experiments(path)


def _holds_experiments(path: Path) -> bool:
    return any(path.glob(f"*/{FOLDER}/*.jsonl")) or any(path.glob("*/*/result.json"))
