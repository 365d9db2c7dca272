"""Users' text and numbers, made fit to print or to compare."""

import re
import unicodedata
from functools import lru_cache


def printable(text: str) -> str:
    """Without the control characters that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)


def amount(value: float) -> str:
    return f"{round(value, 3):,}".removesuffix(".0")


@lru_cache(maxsize=65536)
def plain(name: str) -> str:
    """`Val Loss`, `valLoss` and `val/loss` are all `val_loss`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|ID)", "_", unicodedata.normalize("NFKC", name))
    return "_".join(re.findall(r"[^\W_]+", spaced.casefold()))
