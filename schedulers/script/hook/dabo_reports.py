"""The lines that a script sends to its supervisor."""

import os
import sys
from os import close, write  # before they are wrapped
from os import open as open_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PIPE = os.environ.get("DABO_REPORT_PIPE", "")
_WANTED = tuple(os.environ.get("DABO_REPORT_NAMES", "").split(","))
_MOST_NAMES = 200
_seen: "set[str]" = set()
CLAIMED: "set[str]" = set()
"""Names that a framework reports itself. Its loggers only echo them."""
TRAINERS: "list[Any]" = []
_unsaved: "list[list[str]]" = []
"""While a framework trains, one list: the lines that wait for it to save their step."""


def letters(name: str) -> str:
    return "".join(filter(str.isalnum, name)).lower()


def send(*fields: object) -> None:
    distributed: Any = sys.modules.get("torch.distributed")
    grouped = getattr(distributed, "is_initialized", bool)()
    ranks = [os.environ.get(name, "0") for name in ("RANK", "LOCAL_RANK")]
    if (grouped and distributed.get_rank()) or any(rank not in ("0", "-1") for rank in ranks):
        return
    line = "\t".join(" ".join(str(field).split()) for field in fields) + "\n"
    if _unsaved and fields[0] in ("log", "epoch"):
        _unsaved[0].append(line)
    else:
        _write(line)


def hold() -> None:
    """Lightning and Transformers save after they log, and a report stands for a saved step."""
    _unsaved[:] = [[]]


def release(*, ends_epoch: bool = False) -> None:
    if ends_epoch:
        send("epoch")
    if _unsaved and _unsaved[0]:
        lines, _unsaved[0] = _unsaved[0], []
        _write("".join(lines))


def stop_holding() -> None:
    """What has not been released is of a step that was never saved."""
    _unsaved.clear()


def _write(lines: str) -> None:
    try:
        pipe = open_path(_PIPE, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:  # the trial is over
        return
    os.set_blocking(pipe, True)
    data = lines.encode("utf-8", "replace")
    try:
        while data:
            data = data[write(pipe, data) :]
    finally:
        close(pipe)


def flat(values: "Any", prefix: str = "") -> "Any":
    for key, value in values.items():
        if isinstance(value, dict):
            yield from flat(value, f"{prefix}{key}/")
        else:
            yield f"{prefix}{key}", value


def report(channel: str, values: "Any", **counters: "Any") -> None:
    """Only wanted values are read, since reading one may wait for a GPU."""
    fields: list[object] = []
    for name, value in flat(values):
        if letters(name).endswith(_WANTED):
            try:
                fields += [name, float(value.item() if hasattr(value, "item") else value)]
            except (TypeError, ValueError, RuntimeError):
                pass
        elif name not in _seen and len(_seen) < _MOST_NAMES:
            _seen.add(name)
            fields += [name, ""]
    if fields:
        known = [(name, value) for name, value in counters.items() if value is not None]
        send(
            "log",
            channel,
            *fields,
            *(part for name, value in known for part in (f"#{name}", value)),
        )


def tracked(channel: str, values: "Any", step: "Any" = None) -> None:
    if not any(trainer.sanity_checking for trainer in TRAINERS):
        own = {name: value for name, value in flat(values) if letters(name) not in CLAIMED}
        report(channel, own, step=step if step is None else float(step))
