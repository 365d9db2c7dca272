"""Configurations to JSON and back, with no pickle.

Plain values make the round trip exactly. Any other object is stored as its token: a name that is
the same in every process. Reading never imports a module and never calls what it finds.
"""

import hashlib
import math
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, EnumMeta
from functools import partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from dabo.errors import DaboError

_ADDRESS = re.compile(r"( at )?0x[0-9a-fA-F]{6,}")
_LONGEST_TOKEN = 120
_DEEPEST = 4
_ARRAY_SAMPLE = 4096


@dataclass(frozen=True)
class Placeholder:
    """Stands for an object that could not be rebuilt. It encodes as that object did."""

    token: str

    def __repr__(self) -> str:
        return self.token


def to_json(value: Any) -> Any:
    """`value` as strict JSON data (no NaN), which `from_json` reads."""
    kind = type(value)
    if value is None or kind in (str, int, bool):
        return value
    if kind is float:
        return value if math.isfinite(value) else {"$float": repr(value)}
    if kind is list:
        return [to_json(item) for item in value]
    if kind is tuple:
        return {"$tuple": [to_json(item) for item in value]}
    if isinstance(value, Mapping):
        if all(type(key) is str and not key.startswith("$") for key in value):
            return {key: to_json(item) for key, item in value.items()}
        return {"$dict": [[to_json(key), to_json(item)] for key, item in value.items()]}
    if isinstance(value, np.generic) and type(value.item()) in (bool, int, float, str):
        if value.dtype.kind not in "biuf":
            return value.item()
        return {"$numpy": [value.dtype.name, to_json(value.item())]}
    if kind is bytes:
        return {"$bytes": value.hex()}
    if isinstance(value, PurePath):
        return {"$path": str(value)}
    return {"$object": token(value)}


def from_json(data: Any, live: Mapping[str, Any] | None = None) -> Any:
    """The inverse of `to_json`. `live` (see `objects_in`) supplies objects by their token."""
    if isinstance(data, list):
        return [from_json(item, live) for item in data]
    if not isinstance(data, dict):
        return data
    tag = next(iter(data), "")
    if not tag.startswith("$"):
        return {key: from_json(item, live) for key, item in data.items()}
    try:
        return _untag(tag, data[tag], live or {})
    except (TypeError, ValueError, OverflowError, AttributeError) as error:
        raise DaboError(f"a stored configuration value is damaged: {str(data)[:80]}") from error


def _untag(tag: str, body: Any, live: Mapping[str, Any]) -> Any:
    match tag:
        case "$float":
            return float(body)
        case "$tuple":
            return tuple(from_json(item, live) for item in body)
        case "$dict":
            return {from_json(key, live): from_json(item, live) for key, item in body}
        case "$numpy" if np.dtype(body[0]).kind in "biuf":
            return np.dtype(body[0]).type(from_json(body[1]))
        case "$bytes":
            return bytes.fromhex(body)
        case "$path":
            return Path(body)
        case "$object":
            found = live[body] if body in live else _imported(body)
            return Placeholder(body) if found is None else found
    raise ValueError(tag)


def objects_in(value: Any) -> dict[str, Any]:
    """The objects within `value` that `to_json` stores as tokens, by token."""
    distinct = {id(leaf): leaf for leaf in _leaves(value)}
    stored = ((to_json(leaf), leaf) for leaf in distinct.values())
    return {
        data["$object"]: leaf for data, leaf in stored if type(data) is dict and "$object" in data
    }


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        value = list(value.items())
    if type(value) in (list, tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def token(value: Any, depth: int = 0) -> str:
    """A short text that tells `value` from others, and is the same in every process."""
    text = _name(value) or _describe(value, depth + 1)
    if len(text) <= _LONGEST_TOKEN:
        return text
    return f"{text[: _LONGEST_TOKEN - 13]}#{_digest(text.encode(errors='replace'))}"


def _name(value: Any) -> str | None:
    """`module:name`, for a class, function or enum member that its module holds by that name."""
    if isinstance(value, Enum):
        return f"{type(value).__module__}:{type(value).__qualname__}.{value.name}"
    if not callable(value):
        return None
    module = getattr(value, "__module__", None)
    if isinstance(value, type):
        return f"{module}:{value.__qualname__}"
    for attribute in ("__qualname__", "__name__"):
        name = f"{module}:{getattr(value, attribute, None)}"
        if _imported(name) is value:
            return name
    return None


def _imported(name: str) -> Any:
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        # Not getattr, which would run a lazy module's import hook.
        members = found.__members__ if isinstance(found, EnumMeta) else _attributes(found)
        found = members.get(part)
    return found if callable(found) or isinstance(found, Enum) else None


def _attributes(value: Any) -> Mapping[str, Any]:
    return getattr(value, "__dict__", {})


def _describe(value: Any, depth: int) -> str:
    kind = type(value)
    if isinstance(value, np.generic):
        return repr(value.item())
    if isinstance(value, PurePath):
        return str(value)
    if kind in (str, int, float, bool, bytes, Placeholder):
        return repr(value)
    if depth > _DEEPEST:
        return kind.__name__

    def join(items: Any) -> str:
        return ", ".join(token(item, depth) for item in items)

    if isinstance(value, Mapping):
        return "{" + join(value.items()) + "}"
    if kind in (list, tuple):
        return f"[{join(value)}]"
    if kind in (set, frozenset):
        return "{" + ", ".join(sorted(token(item, depth) for item in value)) + "}"
    if isinstance(value, np.ndarray):
        sample = value.flat[:: max(1, value.size // _ARRAY_SAMPLE)]
        content = join(sample).encode() if value.dtype.hasobject else sample.tobytes()
        return f"array{value.shape}#{_digest(content)}"
    if isinstance(value, partial):
        return f"partial({join([value.func, *value.args, value.keywords])})"
    if isinstance(value, FunctionType):
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        body = join([value.__code__, value.__defaults__, *captured])
        return f"{value.__name__}#{_digest(body.encode(errors='replace'))}"
    if isinstance(value, CodeType):
        return f"{_digest(value.co_code)} {join([*value.co_names, *value.co_consts])}"
    if kind.__repr__ is object.__repr__:
        return f"{kind.__name__}({join(_attributes(value).items())})"
    return _ADDRESS.sub("", repr(value))


def _digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=6).hexdigest()
