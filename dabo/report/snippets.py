"""Configurations as Python and JSON to paste, at full precision. Objects become their names."""

import math
import re
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np

from dabo._space.literals import token

_IMPORTABLE = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w.]*")


class Code:
    """Its `repr` is Python source."""


def as_python(value: Any, indent: str | None = None) -> str:
    """With an `indent`, a dict has one key on each line."""
    return _written(value, indent, lambda leaf: repr(as_json(leaf)))


def as_code(value: Any, indent: str | None = None) -> str:
    """For a space that is to run: a class or a function is looked up by its name."""
    return _written(value, indent, _runnable)


def is_writable(value: Any) -> bool:
    """Whether `as_code` gives this very value back."""
    if isinstance(value, Mapping | list | tuple):
        return all(map(is_writable, value.values() if isinstance(value, Mapping) else value))
    is_plain = value is None or isinstance(value, Code | str | int | float | np.number | PurePath)
    return is_plain or bool(_IMPORTABLE.fullmatch(token(value)))


def _runnable(leaf: Any) -> str:
    if isinstance(leaf, Code):
        return repr(leaf)
    if isinstance(plain := as_json(leaf), str) and not isinstance(leaf, str):
        if isinstance(leaf, PurePath):
            return f"__import__('pathlib').Path({plain!r})"
        if _IMPORTABLE.fullmatch(plain):
            return f"__import__('pkgutil').resolve_name({plain!r})"
    return repr(plain)


def _written(value: Any, indent: str | None, write: Callable[[Any], str]) -> str:
    if isinstance(value, Mapping) and value:
        inner = None if indent is None else indent + "    "
        items = [
            f"{_written(key, None, write)}: {_written(item, inner, write)}"
            for key, item in value.items()
        ]
        if inner is None:
            return "{" + ", ".join(items) + "}"
        return "{\n" + "".join(f"{inner}{item},\n" for item in items) + f"{indent}}}"
    if isinstance(value, list | tuple):
        parts = ", ".join(_written(item, None, write) for item in value)
        return f"[{parts}]" if isinstance(value, list) else f"({parts}{',' * (len(value) == 1)})"
    if isinstance(value, float | np.floating) and not math.isfinite(value):
        return f"float('{value}')"
    return write(value)


def as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(as_json(key)): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_json, value))
    value = value.item() if isinstance(value, np.generic) else value
    exact = value is None or type(value) in (str, int, bool)
    return value if exact or (type(value) is float and math.isfinite(value)) else token(value)
