"""The scalars and hyperparameters in TensorBoard's event files."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.util.tensor_util import make_ndarray

from dabo.errors import DaboError
from dabo.logs import sizes
from dabo.logs.cells import DIVERGED
from dabo.logs.log import frame_of

# A record is its length, a checksum, the event and another checksum. TensorBoard's own reader
# works out those checksums in pure Python, over images too, which takes minutes on a large log.
_HEADER = struct.Struct("<QI")
_CHECKSUM_BYTES = 4


def read_events(files: list[tuple[str, Path]]) -> tuple[pd.DataFrame, dict[str, Any]]:
    """One run's table and hyperparameters, from its files and the prefix of each one's tags."""
    rows: dict[int, dict[str, float]] = {}
    config: dict[str, Any] = {}
    for prefix, path in files:
        for event in _events(path):
            for value in event.summary.value:
                if value.metadata.plugin_data.plugin_name == "hparams":
                    config |= _hyperparameters(value.metadata.plugin_data.content)
                elif (scalar := _scalar(value)) is not None:
                    row = rows.setdefault(event.step, {"step": event.step})
                    row["wall_time"] = event.wall_time
                    row[prefix + value.tag] = scalar if scalar == scalar else DIVERGED
        sizes.check(path, rows=len(rows))
    return frame_of(rows.items(), files[0][1].parent), config


def _events(path: Path) -> Iterator[Any]:
    content, position = path.read_bytes(), 0
    while (start := position + _HEADER.size) <= len(content):
        end = start + _HEADER.unpack_from(content, position)[0]
        try:
            if end - start > 2**32:
                raise DecodeError("no event is that long")
            if end > len(content):
                return  # It is still being written.
            yield Event.FromString(content[start:end])
        except DecodeError as error:
            raise DaboError(f"{path} is damaged at byte {position}") from error
        position = end + _CHECKSUM_BYTES


def _scalar(value: Any) -> float | None:
    if value.HasField("simple_value"):
        return value.simple_value
    if value.HasField("tensor") and not value.tensor.tensor_shape.dim and value.tensor.dtype:
        array = make_ndarray(value.tensor)
        return float(array) if array.dtype.kind in "iuf" else None
    return None


def _hyperparameters(content: bytes) -> dict[str, Any]:
    stored = HParamsPluginData.FromString(content).session_start_info.hparams
    kinds = {name: stored[name].WhichOneof("kind") for name in sorted(stored)}
    simple = ("number_value", "string_value", "bool_value")
    return {name: getattr(stored[name], kind) for name, kind in kinds.items() if kind in simple}
