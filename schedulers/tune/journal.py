"""Writes the record (see dabo/record.py) straight to the experiment's storage."""

import json
from pathlib import Path

import pyarrow
from pyarrow import fs

from dabo.record import FOLDER, Event, newest_parts, part_path
from dabo.schedulers.tune.settings import warn

# Object stores cannot append, so there each flush puts the whole current part again.
_REWRITTEN_PART_BYTES = 128 * 1024


class Journal:
    def __init__(self, filesystem: fs.FileSystem, experiment: str, *, fresh: bool) -> None:
        """`fresh` begins a new generation; otherwise the newest gets a new part."""
        self._filesystem, self._experiment = filesystem, experiment
        generation, parts = newest_parts(filesystem, experiment)
        self._generation = generation + 1 if fresh else generation
        self._part = 0 if fresh else len(parts)
        self._appends = filesystem.type_name == "local"
        self._written = b""
        self._unwritten: list[bytes] = []
        self._failing = False
        filesystem.create_dir(f"{experiment}/{FOLDER}")

    def write(self, event: Event) -> None:
        line = json.dumps(event, separators=(",", ":"), default=lambda number: number.item())
        self._unwritten.append(line.encode() + b"\n")

    def flush(self) -> bool:
        """True if a kill of the process would now lose nothing. If not, the next flush retries."""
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
        path = part_path(self._experiment, self._generation, self._part)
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
        path = part_path(self._experiment, self._generation, self._part)
        if self._appends and Path(path).is_file() and Path(path).stat().st_size:
            self._part += 1
