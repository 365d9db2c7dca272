"""A run's events on its storage: JSON Lines in `EXPERIMENT/dabo/GENERATION-PART.jsonl`.

The newest generation is the record; a new one begins when the folder is reused or the record is
rebuilt. Times are Unix seconds. Each process writes parts of its own.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow
from pyarrow import fs

from dabo._history.events import Configured, Event
from dabo._space import literals
from dabo._storage import event_json
from dabo.errors import DaboError, warn

VERSION = 3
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
        self._begun, self._written = False, b""
        self._foreign: list[Event] = []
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

    def foreign_events(self) -> list[Event]:
        """What another process, such as `set_budget`, has added since the last call."""
        with suppress(OSError, pyarrow.ArrowException, DaboError):  # the next call looks again
            self._pass_foreign_parts()
        found, self._foreign = self._foreign, []
        return found

    def _pass_foreign_parts(self) -> None:
        while True:
            part = self._part + self._begun
            path = _part_path(self._experiment, self._generation, part)
            exists = self._filesystem.get_file_info(path).type != fs.FileType.NotFound
            if not exists or not (found := list(_read_part(self._filesystem, path))):
                return
            self._foreign += found
            self._move_to(part + 1)

    def _move_to(self, part: int) -> None:
        self._part, self._begun, self._written = part, False, b""

    def _store(self, lines: bytes) -> None:
        if not self._begun:
            self._pass_foreign_parts()
        path = _part_path(self._experiment, self._generation, self._part)
        if self._appends:
            with self._filesystem.open_append_stream(path) as stream:
                stream.write(lines)
            self._begun = True
            return
        with self._filesystem.open_output_stream(path) as stream:
            stream.write(self._written + lines)
        self._begun, self._written = True, self._written + lines
        if len(self._written) > _REWRITTEN_PART_BYTES:
            self._move_to(self._part + 1)

    def _leave_torn_part(self) -> None:
        """An append may have stopped in mid-line, which only a part's last line may do."""
        path = _part_path(self._experiment, self._generation, self._part)
        if self._appends and Path(path).is_file() and Path(path).stat().st_size:
            self._move_to(self._part + 1)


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
        yield from _read_part(filesystem, _part_path(experiment, generation, part))


def _read_part(filesystem: fs.FileSystem, path: str) -> Iterator[Event]:
    with filesystem.open_input_stream(path) as stream:
        # What follows the last line break is a write that a crash cut short.
        lines = stream.readall().split(b"\n")[:-1]
    for number, line in enumerate(lines, start=1):
        if line.strip():
            yield _parse(line, f"line {number} of {path}")


def _parse(line: bytes, where: str) -> Event:
    try:
        stored = json.loads(line)
        if (version := stored.get("version", VERSION)) <= VERSION:
            configs = {key: literals.from_json(stored[key]) for key in _CONFIGS if key in stored}
            return event_json.from_dict(stored | configs)
    except (ValueError, AttributeError, KeyError, TypeError) as error:
        raise DamagedRecordError(f"{where} is damaged") from error
    raise DaboError(f"{where} has format version {version}: upgrade dabo-tune to read it")


def _line(event: Event) -> bytes:
    plain = event_json.to_dict(event)
    plain |= {key: literals.to_json(plain[key]) for key in _CONFIGS if key in plain}
    if isinstance(event, Configured):
        plain["version"] = VERSION
    return json.dumps(plain, separators=(",", ":"), default=lambda n: n.item()).encode() + b"\n"
