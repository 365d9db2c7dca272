"""Users' text and numbers, made fit to print or to compare."""

import re
import unicodedata
from functools import lru_cache

_TIME_UNITS = ((3600, "hour"), (60, "minute"), (1, "second"))


def printable(text: str) -> str:
    """Without the control characters that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)


def amount(value: float) -> str:
    return f"{round(value, 3):,}".removesuffix(".0")


def compute_time(seconds: float, gpus: bool) -> str:
    """`1.5 GPU-hours`, or `40 seconds`."""
    size, name = next(unit for unit in _TIME_UNITS if seconds >= unit[0] or unit[0] == 1)
    count = amount(float(f"{seconds / size:.3g}"))
    return f"{count} {'GPU-' * gpus}{name}{'s' * (count != '1')}"


@lru_cache(maxsize=65536)
def plain(name: str) -> str:
    """`Val Loss`, `valLoss` and `val/loss` are all `val_loss`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|ID)", "_", unicodedata.normalize("NFKC", name))
    return "_".join(re.findall(r"[^\W_]+", spaced.casefold()))


def units(time_attr: str) -> str:
    """What amounts of progress are in."""
    return "steps" if time_attr in ("step", "training_iteration") else f"{time_attr} units"
