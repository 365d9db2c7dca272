"""A policy of versions 1 and 2, which had one class for three rules and up to 75 fields.

Tune pickles the scheduler's arguments, so importing this also lets such a pickle be read.
"""

from typing import Any

from dabo.policy import POLICIES, Policy

_RENAMED = {"first_looks": "first_trials", "centre_trials": "prior_trials"}
_KEPT = {"alpha", "easy", "growth", "effort", "least_gain", "kill_chance", "contender_chance"}
_KEPT |= {"search_share", "centre_pull", *_RENAMED}
_UNCHANGED = {("effort", 5), ("effort", 0), ("centre_pull", 0.6)}
"""Defaults that the user left alone, and that were fitted to rules which are gone."""


def current_policy(stored: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The name of the rule that it followed, and those of its fields that still mean the same."""
    kept = {
        _RENAMED.get(name, name): value
        for name, value in stored.items()
        if name in _KEPT and (name, value) not in _UNCHANGED
    }
    if stored["thrift"]:
        return "default", kept
    if stored["shortest_share"] < 1:
        return "mfpi-random", kept
    return "paper", kept | {name: stored[name] for name in ("log_margin", "margin_slope")}


def _unpickle(policy: Policy, state: dict[str, Any]) -> None:
    if "thrift" in state:
        name, state = current_policy(state)
        object.__setattr__(policy, "__class__", type(POLICIES[name]))
    vars(policy).update({key: state.get(key, new) for key, new in vars(type(policy)()).items()})


Policy.__setstate__ = _unpickle  # type: ignore[attr-defined]
