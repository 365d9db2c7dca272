"""Finished replays on disk, one file each, named by everything that decides the result."""

import hashlib
import zipfile
from pathlib import Path

import numpy as np

from dabo._storage.atomic import replacing
from dabo.benchmarks.data.table import Table
from dabo.benchmarks.replay.methods import Method
from dabo.benchmarks.replay.simulation import Setup, Trace

VERSION = 1
"""Raise it when the file's layout, the simulation or a peer's adapter changes."""


def trace_path(folder: Path, table: Table, method: Method, seed: int, setup: Setup) -> Path:
    key = repr((VERSION, table.fingerprint, method.fingerprint, seed, setup))
    return folder / f"{method.name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.npz"


def load_trace(path: Path) -> Trace | None:
    """None if the file is missing or damaged: the replay is then simply run again."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            thinking = float(stored["thinking"])
            return Trace(stored["rows"], stored["regret"], stored["clock"], thinking)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return None


def save_trace(path: Path, trace: Trace) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, **vars(trace))
