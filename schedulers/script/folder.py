"""A sweep's experiment folder: one run at a time, and only of the sweep that began there."""

import fcntl
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from dabo._storage.atomic import replacing
from dabo.errors import DaboError
from dabo.record import FOLDER, DamagedRecordError, read_record
from dabo.schedulers.script.edits import refused_edits, take_up_edits
from dabo.schedulers.script.process import GRACE_SECONDS
from dabo.schedulers.script.trainable import LOCK_FILE

_SWEEP_FILE, _SCRIPT_FILE = "sweep.json", ".script"


@contextmanager
def claimed(folder: Path, identity: dict[str, Any]) -> Iterator[tuple[bool, list[str]]]:
    """Yields whether there is a run to go on with, and notes on the sweep's edits since.

    It waits for the last scripts before and after.
    """
    stored = folder / _SWEEP_FILE
    has_run = _has_run(folder)
    foreign = stored.exists() and not (has_run or (folder / LOCK_FILE).exists())
    if folder.is_file() or foreign or (has_run and not stored.exists()):
        raise DaboError(f"{folder} holds something other than a sweep: give another --out")
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / LOCK_FILE).open("a+") as lock:
        if not _wait_until_alone(lock):
            raise DaboError(f"another dabo run is at work in {folder}")
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_SH)
        notes = []
        if resumes := has_run and _has_results(folder):
            notes = take_up_edits(folder, _checked_identity(stored, identity), identity)
        with replacing(stored) as partial:
            partial.write_text(json.dumps(identity, indent=2))
        try:
            yield resumes, notes
        finally:
            _wait_until_alone(lock)


def accepts(folder: Path, identity: dict[str, Any], digest: str) -> bool:
    """Whether this sweep could start in the folder, or go on there with the same program."""
    if not folder.exists():
        return True
    with suppress(DaboError, OSError):
        if (folder / LOCK_FILE).exists() and not (_has_run(folder) and _has_results(folder)):
            return True
        _checked_identity(folder / _SWEEP_FILE, identity)
        return (folder / _SCRIPT_FILE).read_text() == digest
    return False


def script_has_changed(folder: Path, digest: str) -> bool:
    """Since the last run in this folder."""
    stored = folder / _SCRIPT_FILE
    changed = stored.exists() and stored.read_text() != digest
    stored.write_text(digest)
    return changed


def _wait_until_alone(lock: IO[str]) -> bool:
    deadline = time.monotonic() + 2 * GRACE_SECONDS
    while time.monotonic() < deadline:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.1)
            continue
        except OSError:  # not every file system has locks
            pass
        return True
    return False


def _has_run(folder: Path) -> bool:
    return any(folder.glob("experiment_state-*.json")) or any(folder.glob(f"{FOLDER}/*.jsonl"))


def _has_results(folder: Path) -> bool:
    """A run with none begins again, so that a script or a sweep that has been mended gets a try."""
    try:
        return any(trial.first_value_at for trial in read_record(folder).trials)
    except DamagedRecordError:
        return True  # the scheduler rebuilds it


def _checked_identity(stored: Path, identity: dict[str, Any]) -> dict[str, Any]:
    """The one that the run has had, if this sweep can go on with it."""
    now = json.loads(json.dumps(identity))
    try:
        before = dict(json.loads(stored.read_bytes()))
    except (ValueError, TypeError):
        raise DaboError(f"{stored} is damaged: give another --out") from None
    before.setdefault("script", now["script"])  # a folder of version 2 does not name it
    if changed := refused_edits(before, now):
        raise DaboError(
            f"the sweep's {', '.join(changed)} changed since the run in {stored.parent} began: "
            f"undo that to resume ({stored.name} there has the old values), or give another --out"
        )
    return before
