"""A `wandb` folder, whose runs' records are parsed by that library."""

import json
import math
import os
import struct
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from dabo.errors import DaboError
from dabo.logs import names, sizes
from dabo.logs.huggingface import without_closing
from dabo.logs.log import Log, Records, Scalars, Stated, by_step

# The framing is LevelDB's: blocks of chunks, each with a checksum, a length and a kind.
_FILE_HEADER, _BLOCK = 7, 32768
_CHUNK = struct.Struct("<IHB")
_WHOLE, _LAST = 1, 4


def read_wandb(folder: Path, files: list[Path], study: str | None) -> Log:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    try:
        record = import_module("wandb.proto.wandb_internal_pb2").Record
    except ImportError:
        raise DaboError(f"{folder} holds Weights & Biases runs: pip install wandb") from None
    sizes.check_files(folder, files)
    runs: dict[str, _StoredRun] = {}
    for file in files:  # a resumed run has several
        run = runs.setdefault(file.stem, _StoredRun(file.stem))
        try:
            for content in _records(file.read_bytes()):
                run.take(record.FromString(content))
        except (DecodeError, ValueError) as error:
            raise DaboError(f"{file} is damaged: {error}") from error
    chosen = names.choose(study, sorted({run.group for run in runs.values()}), folder, "study")
    # The folders' names give the time only to the second.
    own = sorted((run for run in runs.values() if run.group == chosen), key=lambda run: run.began)
    titles = [run.title for run in own]
    return Log.of(folder, (run.logged(titles.count(run.title) == 1) for run in own), place="step")


class _StoredRun:
    def __init__(self, name: str) -> None:
        self.name, self.title, self.group = name, name, ""
        self.began = math.inf
        self._config: dict[str, Any] = {}
        self._scalars: Scalars = {}
        self._status: str = "running"

    def take(self, record: Any) -> None:
        match record.WhichOneof("record_type"):
            case "run":
                self.title = record.run.display_name or self.title
                self.group = record.run.sweep_id or record.run.project
                self.began = min(self.began, record.run.start_time.ToNanoseconds())
                self._config |= _items(record.run.config.update)
            case "config":
                self._config |= _items(record.config.update)
            case "exit":
                self._status = "failed" if record.exit.exit_code else "finished"
            case "history":
                row = _items(record.history.item)
                step, time = row.get("_step", record.history.step.num), row.get("_timestamp", 0)
                for name, value in row.items():
                    if type(value) in (int, float) and not name.startswith("_"):
                        self._scalars.setdefault(name, []).append((step, value, time))

    def logged(self, by_title: bool) -> tuple[str, Stated, Records]:
        config = {key: value for key, value in self._config.items() if not key.startswith("_")}
        stated = Stated(config, names.status(self._status))
        return (
            self.title if by_title else self.name,
            stated,
            by_step(without_closing(self._scalars)),
        )


def _items(items: Any) -> dict[str, Any]:
    return {item.key or "/".join(item.nested_key): json.loads(item.value_json) for item in items}


def _records(content: bytes) -> Iterator[bytes]:
    """One that is cut short is still being written."""
    position, parts = _FILE_HEADER, b""
    while position + _CHUNK.size <= len(content):
        _, length, kind = _CHUNK.unpack_from(content, position)
        if (position := position + _CHUNK.size + length) > len(content):
            return
        parts += content[position - length : position]
        if kind in (_WHOLE, _LAST):
            yield parts
            parts = b""
        if (left := -position % _BLOCK) < _CHUNK.size:
            position += left
