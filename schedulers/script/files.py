"""Keeps what a trial's script has written, which the next trial would overwrite."""

import fcntl
import json
import os
import secrets
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from dabo.schedulers.script.hook.dabo_ledger import (
    DOUBTS,
    HELD,
    MIXED,
    UNSEEN,
    WRITES,
    Ledger,
    files_under,
)
from dabo.schedulers.script.unseen import FolderSearch

RUNS = "dabo-runs"
FILES, UNCONFIRMED = "files", "unconfirmed"
"""Inside a trial's folder."""
_SUMMARY = "files.json"
_CROWDED = "it changed while other trials ran too, and " + UNSEEN
_NOT_SEARCHED = "the folder is too large to search for all that programs other than Python wrote"


@dataclass(frozen=True)
class Workplace:
    folder: Path
    """Where the script runs."""
    trial: Path
    foreign: frozenset[int] = frozenset()
    """The inodes that DABO's own output goes to."""


def not_kept(trial: Path) -> dict[str, str]:
    """The files that the trial may have written but that are not called its own, with reasons."""
    return _summary(trial).get("not kept", {})


def discard(trial: Path) -> None:
    """Delete what was kept of a trial that can no longer win."""
    for name in _summary(trial).get("kept", []):
        (trial / FILES / name).unlink(missing_ok=True)
    shutil.rmtree(trial / UNCONFIRMED, ignore_errors=True)
    (trial / _SUMMARY).unlink(missing_ok=True)


def has_kept(trial: Path) -> bool:
    return (trial / _SUMMARY).exists()


def _summary(trial: Path) -> dict[str, Any]:
    with suppress(FileNotFoundError, ValueError):
        return json.loads((trial / _SUMMARY).read_bytes())
    return {}


class TrialFiles:
    """One turn of a trial: from before its script starts until all its processes are gone."""

    def __init__(self, place: Workplace, *, is_python: bool) -> None:
        self._folder, self._trial = place.folder.resolve(), place.trial.resolve()
        turn = f"{self._trial.name}.{secrets.token_hex(4)}"
        shared = self._trial.parent / WRITES
        for folder in self._trial / FILES, *(shared / n for n in ("inodes", "locks", "turns")):
            folder.mkdir(parents=True, exist_ok=True)
        self._ledger = Ledger(str(self._folder), str(self._trial), turn)
        self.variables = {"DABO_LEDGER": "\n".join([str(self._folder), str(self._trial), turn])}
        self._marker = shared / "turns" / turn
        self._announce()
        self._settle(exited=False)  # what a turn that was killed has left
        self._take_back()
        self._search = FolderSearch(self._folder, shared / "found", place.foreign)
        if not is_python:
            self._search.note_contents()
        self._began, self._began_at = time.monotonic(), self._now()

    def _announce(self) -> None:
        """A turn's marker is locked while it runs, and grows if another shares its folder."""
        self._running = self._marker.with_name(f".{self._marker.name}").open("ab", buffering=0)
        with suppress(OSError):
            fcntl.flock(self._running, fcntl.LOCK_EX)
        self._running.write(own := os.fsencode(self._folder) + b"\n")
        Path(self._running.name).rename(self._marker)
        run = self._trial.parent
        runs = run.parent.iterdir() if run.parent.name == RUNS else [run]  # other sweeps too
        for marker in chain(*(each.glob(f"{WRITES}/turns/[!.]*") for each in runs)):
            with suppress(OSError), marker.open("r+b", buffering=0) as other:
                if marker == self._marker or other.readline() != own:
                    continue
                with suppress(OSError):
                    fcntl.flock(other, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    marker.unlink()
                    continue
                other.write(b"+")
                self._running.write(b"+")

    def _now(self) -> int:
        """By the clock of the run's file system, which may be another machine's."""
        self._marker.touch()
        return self._marker.stat().st_mtime_ns

    def end(self, *, keep: bool, exited: bool, hooked: bool) -> None:
        """`exited`: by itself, so not within a save. `hooked`: the hook ran in a Python of its."""
        try:
            if keep:
                self._settle(exited=exited)
                self._look_for_unseen(hooked=hooked)
                self._publish()
            for name in HELD, *[UNCONFIRMED] * (not keep):
                shutil.rmtree(self._trial / name, ignore_errors=True)
        finally:
            self._marker.unlink(missing_ok=True)
            self._running.close()

    def _held(self) -> list[str]:
        top = self._ledger.held
        return [path[len(top) + 1 :] for path in files_under(top)]

    def _settle(self, *, exited: bool) -> None:
        """Give up what is not wholly the trial's, and cut the rest loose from the folder."""
        ledger = self._ledger
        for name in self._held():
            if (path := Path(ledger.held, name)).is_symlink():
                continue
            with ledger.locked(os.path.realpath(self._folder / name)):
                if not ledger.wrote(status := path.stat()):
                    ledger.forget(name, MIXED if ledger.is_shared(status) else UNSEEN)
                elif ledger.inode(status).is_being_written and not exited:
                    ledger.forget(name, "the script was stopped while it wrote it")
                elif status.st_nlink > 1:
                    ledger.copy(str(path), name)

    def _look_for_unseen(self, *, hooked: bool) -> None:
        """Only where the hook had no part in a script is a change of a file taken as its work."""
        ledger, seconds = self._ledger, time.monotonic() - self._began
        changed, is_complete = self._search.changed(self._began_at, seconds)
        alone = self._marker.read_bytes().endswith(b"\n")
        for name, status in changed.items():
            if ledger.writer(status) or ledger.is_shared(status):
                continue
            self._search.remember(name)
            with suppress(FileNotFoundError, PermissionError):
                if not alone:
                    if not os.path.lexists(f"{ledger.held}/{name}"):
                        ledger.forget(name, _CROWDED)
                elif self._search.was_added_to(name) and not self._adds_to_own(name):
                    ledger.forget(name, MIXED)
                elif not hooked and (self._search.is_rewritten(name) or self._adds_to_own(name)):
                    ledger.copy(str(self._folder / name), name)
                else:
                    (copy := self._trial / UNCONFIRMED / name).parent.mkdir(
                        exist_ok=True, parents=True
                    )
                    shutil.copy2(self._folder / name, copy)
                    ledger.forget(name, f"{UNSEEN}; a copy is in {self._trial / UNCONFIRMED}")
        if not (hooked or is_complete):
            ledger.forget("*", _NOT_SEARCHED)

    def _adds_to_own(self, name: str) -> bool:
        return self._search.began_as(name, Path(self._ledger.held, name))

    def _publish(self) -> None:
        held, files = Path(self._ledger.held), self._trial / FILES
        kept = []
        for name in self._held():
            if os.path.lexists(files / name):
                self._ledger.forget(
                    name, "the script has saved a file of that name in ${trial_dir}"
                )
            elif (held / name).exists():  # not a link to what is not the trial's
                kept.append(name)
        doubts = {}
        with suppress(FileNotFoundError):
            words = os.fsdecode((self._trial / DOUBTS).read_bytes()).split("\0")
            doubts = dict(zip(words[::2], words[1::2], strict=False))
        doubts = {
            name: doubts[name]
            for name in sorted(doubts.keys() - kept)
            if name == "*" or os.path.lexists(self._folder / name)
        }
        (self._trial / _SUMMARY).write_text(
            json.dumps({"kept": kept, "not kept": doubts}, indent=2)
        )
        for name in kept:
            with suppress(FileExistsError, NotADirectoryError):
                (files / name).parent.mkdir(parents=True, exist_ok=True)
                (held / name).rename(files / name)

    def _take_back(self) -> None:
        """What an earlier turn kept may yet be overwritten, renamed or deleted."""
        files = self._trial / FILES
        for name in _summary(self._trial).get("kept", []):
            with suppress(FileNotFoundError, NotADirectoryError):
                self._ledger.register((files / name).lstat())
                (files / ".kept").touch()  # or `renames` would prune this folder too
                os.renames(files / name, Path(self._ledger.held, name))
        (files / ".kept").unlink(missing_ok=True)
        (self._trial / _SUMMARY).unlink(missing_ok=True)
