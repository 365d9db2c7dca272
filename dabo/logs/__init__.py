"""Users' own runs, from wherever they were logged, behind one type.

Names load on first use: each script's supervisor imports `printed`, and must start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dabo.logs.runs import Run, Runs
    from dabo.logs.sources import read_runs, studies_in

__all__ = ["Run", "Runs", "read_runs", "studies_in"]

_HOMES = {"Run": "runs", "Runs": "runs", "read_runs": "sources", "studies_in": "sources"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dabo.logs' has no attribute {name!r}")
    return getattr(import_module(f"dabo.logs.{_HOMES[name]}"), name)
