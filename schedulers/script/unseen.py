"""Finds the files that changed in a script's folder, for writers that the hook cannot see."""

import heapq
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dabo.schedulers.script.hook.dabo_ledger import WRITES, stamp

_FEWEST_ENTRIES = 1000
_SHARE_OF_TIME = 0.005
"""Of the script's own, that a search may take beyond so many entries."""
_NOT_RESULTS = {".git", "__pycache__", "mlruns", "wandb"}
_ENDING_BYTES = 256


class FolderSearch:
    """A folder may hold millions of files, so the likeliest come first: those that were found
    before, then the folders that have gained an entry, then the smallest folders."""

    def __init__(self, folder: Path, found: Path, foreign: frozenset[int]) -> None:
        """`found` lists what any trial of the run was found to have changed."""
        self._folder, self._found, self._foreign = folder, found, foreign
        self._before: dict[str, tuple[os.stat_result, bytes]] = {}
        self._listed: dict[Path, bool] = {}
        """The folders that were there, and whether `_before` has every file of each."""
        self._is_complete = False

    def note_contents(self) -> None:
        """Before the script starts, to tell afterwards whether it added to a file."""
        for name, status in self._walk(time.time_ns(), 0, self._listed):
            self._before[name] = status, self._ending(name, status.st_size)

    def changed(self, since: int, seconds: float) -> tuple[dict[str, os.stat_result], bool]:
        """By a script that began at `since` and ran so long; and whether all was searched."""
        changed = {
            name: status
            for name, status in self._walk(since, _SHARE_OF_TIME * seconds, {})
            if min(status.st_mtime_ns, status.st_ctime_ns) >= since
            and not (name in self._before and stamp(status) == stamp(self._before[name][0]))
        }
        return changed, self._is_complete

    def remember(self, name: str) -> None:
        if name not in self._known():
            with self._found.open("ab") as found:
                found.write(os.fsencode(name) + b"\0")

    def was_added_to(self, name: str) -> bool:
        if name not in self._before:
            return False
        status, ending = self._before[name]
        with suppress(OSError):
            grew = (self._folder / name).stat().st_size > status.st_size > 0
            return grew and self._ending(name, status.st_size) == ending
        return False

    def is_rewritten(self, name: str) -> bool:
        """Whether it is known to be new, or not to begin as it did."""
        listed = (self._listed[each] for each in Path(name).parents if each in self._listed)
        return (name in self._before or next(listed, False)) and not self.was_added_to(name)

    def began_as(self, name: str, copy: Path) -> bool:
        with suppress(OSError, KeyError):
            return stamp(copy.stat()) == stamp(self._before[name][0])
        return False

    def _ending(self, name: str, size: int) -> bytes:
        with suppress(OSError), (self._folder / name).open("rb", buffering=0) as file:
            return os.pread(file.fileno(), min(size, _ENDING_BYTES), max(0, size - _ENDING_BYTES))
        return b""

    def _known(self) -> list[str]:
        with suppress(FileNotFoundError):
            return os.fsdecode(self._found.read_bytes()).split("\0")[:-1][-_FEWEST_ENTRIES:]
        return []

    def _walk(
        self, since: int, seconds: float, listed: dict[Path, bool]
    ) -> Iterator[tuple[str, os.stat_result]]:
        for name in self._known():
            with suppress(OSError):
                if (self._folder / name).is_file():
                    yield name, (self._folder / name).lstat()
        deadline, left = time.monotonic() + seconds, _FEWEST_ENTRIES
        waiting: list[tuple[bool, int, int, str]] = [(False, 0, 0, "")]
        self._is_complete, listed[Path()] = False, False
        while waiting:
            *_, depth, folder = heapq.heappop(waiting)
            with suppress(OSError), os.scandir(self._folder / folder) as entries:
                for entry in entries:
                    if (left := left - 1) < 0 and time.monotonic() > deadline:
                        return
                    name = f"{folder}/{entry.name}".lstrip("/")
                    with suppress(OSError):
                        status = entry.stat(follow_symlinks=False)
                        if entry.is_file(follow_symlinks=False):
                            if status.st_ino not in self._foreign:
                                yield name, status
                        elif entry.is_dir(follow_symlinks=False) and _may_hold_results(entry):
                            rank = status.st_mtime_ns < since, status.st_size, depth + 1
                            heapq.heappush(waiting, (*rank, name))
                            listed[Path(name)] = False
                listed[Path(folder)] = True
        self._is_complete = True


def _may_hold_results(folder: os.DirEntry[str]) -> bool:
    marks = (WRITES, ".script", "pyvenv.cfg", "conda-meta")  # of a run, or of an environment
    is_other = any(os.path.lexists(f"{folder.path}/{mark}") for mark in marks)
    return folder.name not in _NOT_RESULTS and not is_other
