"""Configurations as Python and JSON to paste, at full precision. Objects become their names."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from dabo._space.literals import token


class Code(str):
    """Python source, where a plain `str` is a user's text and gets quotes."""


def as_python(value: Any, indent: str | None = None) -> str:
    """With an `indent`, a dict has one key on each line."""
    if isinstance(value, Mapping) and value:
        inner = None if indent is None else indent + "    "
        items = [f"{as_python(key)}: {as_python(item, inner)}" for key, item in value.items()]
        if inner is None:
            return "{" + ", ".join(items) + "}"
        return "{\n" + "".join(f"{inner}{item},\n" for item in items) + f"{indent}}}"
    if isinstance(value, list | tuple):
        parts = ", ".join(map(as_python, value))
        return f"[{parts}]" if isinstance(value, list) else f"({parts}{',' * (len(value) == 1)})"
    if isinstance(value, float | np.floating) and not math.isfinite(value):
        return f"float('{value}')"
    return value if isinstance(value, Code) else repr(as_json(value))


def as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(as_json(key)): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_json, value))
    value = value.item() if isinstance(value, np.generic) else value
    exact = value is None or type(value) in (str, int, bool)
    return value if exact or (type(value) is float and math.isfinite(value)) else token(value)
