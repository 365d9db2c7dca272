"""DABO for Ray Tune."""

from dabo.schedulers.tune.dalce import DALCEScheduler
from dabo.schedulers.tune.results import BestStep, best_front, best_step, set_budget, set_space
from dabo.schedulers.tune.scheduler import DABOScheduler

__all__ = [
    "BestStep",
    "DABOScheduler",
    "DALCEScheduler",
    "best_front",
    "best_step",
    "set_budget",
    "set_space",
]
