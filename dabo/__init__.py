"""Difficulty-aware hyperparameter tuning. Names load on first use, so importing is instant."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from dabo._moved import MovedModules

if TYPE_CHECKING:
    from dabo.decisions import Decision, Job
    from dabo.errors import DaboError
    from dabo.extrapolation import extrapolate
    from dabo.forecast import Forecast
    from dabo.record import read_record
    from dabo.schedulers.script.function import sweep
    from dabo.schedulers.tune import (
        DABOScheduler,
        DALCEScheduler,
        best_front,
        best_step,
        set_budget,
        set_space,
    )
    from dabo.study import Study

__all__ = [
    "DABOScheduler",
    "DALCEScheduler",
    "DaboError",
    "Decision",
    "Forecast",
    "Job",
    "Study",
    "best_front",
    "best_step",
    "extrapolate",
    "read_record",
    "set_budget",
    "set_space",
    "sweep",
]

_HOMES = {
    "DABOScheduler": "dabo.schedulers.tune",
    "DALCEScheduler": "dabo.schedulers.tune",
    "DaboError": "dabo.errors",
    "Decision": "dabo.decisions",
    "Forecast": "dabo.forecast",
    "Job": "dabo.decisions",
    "Study": "dabo.study",
    "best_front": "dabo.schedulers.tune",
    "best_step": "dabo.schedulers.tune",
    "extrapolate": "dabo.extrapolation",
    "read_record": "dabo.record",
    "set_budget": "dabo.schedulers.tune",
    "sweep": "dabo.schedulers.script.function",
    "set_space": "dabo.schedulers.tune",
}

sys.meta_path.append(MovedModules())


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dabo' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
