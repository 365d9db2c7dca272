"""A run's events on its storage: JSON Lines in `EXPERIMENT/dabo/GENERATION-PART.jsonl`.

The newest generation is the record; a new one begins when the folder is reused or the record is
rebuilt. Times are Unix seconds. Version 1 lacks the `bind`, `job` and `return` events.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow
from pyarrow import fs

from dabo._history.events import Event
from dabo._space import literals
from dabo.errors import DaboError, warn

VERSION = 2
FOLDER = "dabo"
_PART_NAME = re.compile(r"(\d+)-(\d+)\.jsonl")
_CONFIGS = ("config", "sample")
# Object stores cannot append, so there each write puts the whole current part again.
_REWRITTEN_PART_BYTES = 128 * 1024


class DamagedRecordError(DaboError):
    """The record is missing, or part of it cannot be read."""


class Journal:
    """Writes events straight to the experiment's storage."""

    def __init__(self, filesystem: fs.FileSystem, experiment: str, *, fresh: bool) -> None:
        """`fresh` begins a new generation; otherwise the newest gets a new part."""
        self._filesystem, self._experiment = filesystem, experiment
        generation, parts = _newest_parts(filesystem, experiment)
        self._generation = generation + 1 if fresh else generation
        self._part = 0 if fresh else len(parts)
        self._appends = filesystem.type_name == "local"
        self._written = b""
        self._unwritten: list[bytes] = []
        self._failing = False
        filesystem.create_dir(f"{experiment}/{FOLDER}")

    def write(self, events: Iterable[Event]) -> bool:
        """True if a kill of the process would now lose nothing. If not, the next write retries."""
        self._unwritten += map(_line, events)
        if not self._unwritten:
            return True
        try:
            self._store(b"".join(self._unwritten))
        except (OSError, pyarrow.ArrowException) as error:
            if not self._failing:
                warn(f"cannot write the record of this run, and will keep trying: {error}")
            self._failing = True
            self._leave_torn_part()
        else:
            self._unwritten.clear()
            self._failing = False
        return not self._failing

    def _store(self, lines: bytes) -> None:
        path = _part_path(self._experiment, self._generation, self._part)
        if self._appends:
            with self._filesystem.open_append_stream(path) as stream:
                stream.write(lines)
            return
        with self._filesystem.open_output_stream(path) as stream:
            stream.write(self._written + lines)
        self._written += lines
        if len(self._written) > _REWRITTEN_PART_BYTES:
            self._part, self._written = self._part + 1, b""

    def _leave_torn_part(self) -> None:
        """An append may have stopped in mid-line, which only a part's last line may do."""
        path = _part_path(self._experiment, self._generation, self._part)
        if self._appends and Path(path).is_file() and Path(path).stat().st_size:
            self._part += 1


def locate(
    experiment: str | os.PathLike[str], filesystem: fs.FileSystem | None = None
) -> tuple[fs.FileSystem, str]:
    path = os.fspath(experiment)
    if filesystem is not None:
        return filesystem, path.rstrip("/")
    if "://" in path:
        return fs.FileSystem.from_uri(path.rstrip("/"))
    return fs.LocalFileSystem(), Path(path).expanduser().resolve().as_posix()


def _part_path(experiment: str, generation: int, part: int) -> str:
    return f"{experiment}/{FOLDER}/{generation:03}-{part:06}.jsonl"


def _newest_parts(filesystem: fs.FileSystem, experiment: str) -> tuple[int, list[int]]:
    """The newest generation (0 if there is none) and the numbers of its parts, in order."""
    listing = fs.FileSelector(f"{experiment}/{FOLDER}", allow_not_found=True)
    names = (_PART_NAME.fullmatch(info.base_name) for info in filesystem.get_file_info(listing))
    found = [(int(name[1]), int(name[2])) for name in names if name]
    newest = max((generation for generation, _ in found), default=0)
    return newest, sorted(part for generation, part in found if generation == newest)


def read_events(filesystem: fs.FileSystem, experiment: str) -> Iterator[Event]:
    generation, parts = _newest_parts(filesystem, experiment)
    if not parts:
        raise DamagedRecordError(
            f"{experiment} holds no DABO record: name the folder of an experiment that ran with "
            "DABOScheduler (storage_path/name)"
        )
    if parts != list(range(len(parts))):
        raise DamagedRecordError(f"a file of the record in {experiment}/{FOLDER} is missing")
    for part in parts:
        path = _part_path(experiment, generation, part)
        with filesystem.open_input_stream(path) as stream:
            # What follows the last line break is a write that a crash cut short.
            lines = stream.readall().split(b"\n")[:-1]
        for number, line in enumerate(lines, start=1):
            if line.strip():
                yield _parse(line, f"line {number} of {path}")


def _parse(line: bytes, where: str) -> Event:
    try:
        event = json.loads(line)
        version = event.get("version", VERSION)
        event |= {key: literals.from_json(event[key]) for key in _CONFIGS if key in event}
    except (ValueError, AttributeError) as error:
        raise DamagedRecordError(f"{where} is damaged") from error
    if version not in (1, VERSION):
        raise DaboError(f"{where} has format version {version}: upgrade dabo-tune to read it")
    return event


def _line(event: Event) -> bytes:
    plain = event | {key: literals.to_json(event[key]) for key in _CONFIGS if key in event}
    return json.dumps(plain, separators=(",", ":"), default=lambda n: n.item()).encode() + b"\n"
