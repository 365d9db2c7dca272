"""How input that the user can correct is refused, or pointed out."""

import warnings
from numbers import Real
from typing import Any


class DaboError(ValueError):
    """Bad input. The message names the cause and what to change."""


def warn(message: str) -> None:
    warnings.warn(f"DABO: {message}", stacklevel=2)


def whole_number(name: str, value: Any, lowest: int = 1) -> int:
    is_whole = isinstance(value, Real) and not isinstance(value, bool) and value % 1 == 0
    if not is_whole or value < lowest:
        raise DaboError(f"{name} must be a whole number, {lowest} or more, got {value!r}")
    return int(value)
