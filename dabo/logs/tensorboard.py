"""TensorBoard: a run is a folder of event files, with the subfolders that its writer made."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.util.tensor_util import make_ndarray

from dabo.errors import DaboError
from dabo.logs import names, sizes
from dabo.logs.files import config_in, relative
from dabo.logs.huggingface import without_closing
from dabo.logs.log import Log, Scalars, Stated, by_step

# A record is its length, a checksum, the event and another checksum. TensorBoard's own reader
# works out those checksums in pure Python, over images too, which takes minutes on a large log.
_HEADER = struct.Struct("<QI")
_CHECKSUM_BYTES = 4
_TRAINING = ("train", "training", "learn")


def read_tensorboard(folder: Path, files: list[Path]) -> Log:
    sizes.check_files(folder, files)
    writers = {file.parent for file in files}
    runs: dict[Path, tuple[Scalars, dict[str, Any]]] = {}
    sessions = []
    read: dict[Path, tuple[Scalars, dict[str, Any]]] = {}
    for file in files:
        earlier = [scalars for other, (scalars, _) in read.items() if other.parent == file.parent]
        read[file] = _read(file, earlier)
    for file, (scalars, config) in read.items():
        if config and all(len(reports) == 1 for reports in scalars.values()):
            sessions.append((file.parent, scalars, config))
            continue
        run, prefix, suffix = _place(file.parent, list(scalars), folder, writers)
        curves, settings = runs.setdefault(run, ({}, {}))
        settings |= config
        for tag, reports in scalars.items():
            curves.setdefault(prefix + tag + suffix, []).extend(reports)
    # add_hparams writes to a subfolder, with a final score under what may be a curve's tag.
    drawn = {run: set(curves) for run, (curves, _) in runs.items() if curves}
    for own, scalars, config in sessions:
        run = own.parent if own not in drawn and own.parent in drawn else own
        curves, settings = runs.setdefault(run, ({}, {}))
        settings |= config
        for tag in (tag for tag in scalars if tag not in drawn.get(run, ())):
            curves.setdefault(tag, []).extend(scalars[tag])
    containers = {run.parent for run in runs}
    logged = (
        (relative(run, folder), Stated(config | config_in(run)), by_step(without_closing(curves)))
        for run, (curves, config) in runs.items()
        if curves or run not in containers
    )
    # Where the splits have one and the same tag, it is the held-out one that counts.
    splits = [
        tag.partition("/") for tag in sorted({t for curves, _ in runs.values() for t in curves})
    ]
    held_out = ["".join(tag) for tag in splits if tag[0] not in _TRAINING]
    alike = len(splits) == 2 and splits[0][2] == splits[1][2] and len(held_out) == 1
    is_split = alike and {tag[0] for tag in splits} <= {each.name for each in writers}
    return Log.of(folder, logged, place="step", stored={"metric": held_out[0]} if is_split else {})


def _place(own: Path, tags: list[str], top: Path, writers: set[Path]) -> tuple[Path, str, str]:
    """The run that a folder's scalars belong to, and what goes before and after their tags."""
    # add_scalars("loss", {"val": x}) writes the tag `loss` to `loss_val`, or to `loss/val`.
    for parent in own.parents if len(tags) == 1 else ():
        below, start = names.plain(relative(own, parent)), f"{names.plain(tags[0])}_"
        if parent in writers and below.startswith(start):
            return parent, "", f"/{below.removeprefix(start)}"
    # Keras and CatBoost have a writer for each split, as many scripts do.
    # A lone `test` is a run's name.
    is_named = own.name.rstrip("0123456789") in (*names.SPLITS, *_TRAINING)
    split = is_named and any(own.with_name(name) in writers for name in _TRAINING)
    if own != top and (split or own.name == "validation"):
        return own.parent, f"{own.name}/", ""
    return own, "", ""


def _read(path: Path, earlier: list[Scalars]) -> tuple[Scalars, dict[str, Any]]:
    scalars: Scalars = {}
    config: dict[str, Any] = {}
    for event in _events(path):
        if event.session_log.status == SessionLog.START:  # a restart, which voids later steps
            for reports in (reports for each in (*earlier, scalars) for reports in each.values()):
                reports[:] = [report for report in reports if report[0] < event.step]
        for value in event.summary.value:
            if (plugin := value.metadata.plugin_data).plugin_name == "hparams":
                stored = HParamsPluginData.FromString(plugin.content).session_start_info.hparams
                for name in sorted(stored):
                    kind = stored[name].WhichOneof("kind")
                    if kind in ("number_value", "string_value", "bool_value"):
                        config[name] = getattr(stored[name], kind)
            elif (scalar := _scalar(value)) is not None:
                scalars.setdefault(value.tag, []).append((event.step, scalar, event.wall_time))
    return scalars, config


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
