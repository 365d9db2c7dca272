"""Difficulty-aware hyperparameter tuning. Names load on first use, so importing is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dabo.decisions import Decision, Job
    from dabo.errors import DaboError
    from dabo.forecast import Forecast
    from dabo.schedulers.tune import DABOScheduler
    from dabo.study import Study

__all__ = ["DABOScheduler", "DaboError", "Decision", "Forecast", "Job", "Study"]

_HOMES = {
    "DABOScheduler": "dabo.schedulers.tune",
    "DaboError": "dabo.errors",
    "Decision": "dabo.decisions",
    "Forecast": "dabo.forecast",
    "Job": "dabo.decisions",
    "Study": "dabo.study",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dabo' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
