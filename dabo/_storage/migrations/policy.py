"""A policy of versions 1 and 2, which had one class for three rules and up to 75 fields."""

from typing import Any

_RENAMED = {"first_looks": "first_trials", "centre_trials": "prior_trials"}
_KEPT = {"alpha", "easy", "growth", "least_gain", "kill_chance", "reports_before_kill"}
_KEPT |= {"search_share", "contender_chance", "centre_pull", "effort", *_RENAMED}


def current_policy(stored: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The name of the rule that it followed, and those of its fields that still mean the same."""
    kept = {_RENAMED.get(name, name): value for name, value in stored.items() if name in _KEPT}
    if not kept.get("effort"):  # zero turned it off
        kept.pop("effort", None)
    if stored["thrift"]:
        return "default", kept
    if stored["shortest_share"] < 1:
        return "mfpi-random", kept
    return "paper", kept | {name: stored[name] for name in ("log_margin", "margin_slope")}
