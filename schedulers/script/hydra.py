"""A configuration as overrides in Hydra's grammar."""

import re
from collections.abc import Iterator
from typing import Any

from dabo._history.events import Config

_BARE = re.compile(r"[\w/:+.%*@?|-]+( +[\w/:+.%*@?|-]+)*", re.ASCII)
_NOT_TEXT = re.compile(r"null|true|false|[-+]?(inf|nan|[\d_.]+(e[-+]?[\d_]+)?)", re.IGNORECASE)
_FOR_HYDRA = re.compile(
    r"\[.*\]|\{.*\}|'.*'|\".*\"|.*\$\{.*\}.*|([^\\,=]*\\[,=()\[\]{} ])+[^\\,=]*"
)
"""A list, a mapping, a quotation, an interpolation, or text with its own escapes."""


def overrides(config: Config, prefix: str = "") -> Iterator[str]:
    """As under W&B's agent, Hydra gives a text its type. One that it would refuse is quoted."""
    for key, value in config.items():
        if isinstance(value, dict) and value:
            yield from overrides(value, f"{prefix}{key}.")
        elif isinstance(value, str) and (_BARE.fullmatch(value) or _FOR_HYDRA.fullmatch(value)):
            yield f"{prefix}{key}={value}"
        else:
            yield f"{prefix}{key}={_written(value)}"


def _written(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_written, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_written(own)}" for key, own in value.items()) + "}"
    if not isinstance(value, str):
        return "null" if value is None else str(value)
    if _BARE.fullmatch(value) and not _NOT_TEXT.fullmatch(value):
        return value
    # Within quotes, a backslash is special only before a quote.
    return "'" + re.sub(r"(\\*)('|\Z)", lambda m: 2 * m[1] + "\\'" * bool(m[2]), value) + "'"
