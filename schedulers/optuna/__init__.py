"""A sampler and pruners for Optuna."""

from dabo.logs.optuna_trials import REASON
from dabo.schedulers.optuna.dalce import DALCEPruner
from dabo.schedulers.optuna.pair import DABOPruner, DABOSampler, should_prune

__all__ = ["REASON", "DABOPruner", "DABOSampler", "DALCEPruner", "should_prune"]
