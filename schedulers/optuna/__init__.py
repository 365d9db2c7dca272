"""A sampler and pruners for Optuna."""

from dabo.schedulers.optuna.dalce import REASON, DALCEPruner
from dabo.schedulers.optuna.pair import DABOPruner, DABOSampler, should_prune

__all__ = ["REASON", "DABOPruner", "DABOSampler", "DALCEPruner", "should_prune"]
