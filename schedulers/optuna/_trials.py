"""What an Optuna trial has said: its reports, its returned values and its constraints."""

import re
from typing import Any

from optuna.trial import FrozenTrial

REPORTS = "dabo_reports"
"""The user attribute for reports of several objectives, which Optuna itself does not take."""


def reports_of(trial: FrozenTrial) -> dict[int, list[float]]:
    """By step, in order: a value for each objective."""
    several = {
        step: list(map(float, values)) for step, *values in trial.user_attrs.get(REPORTS, [])
    }
    single = {step: [value] for step, value in trial.intermediate_values.items()}
    return dict(sorted((several or single).items()))


def constraints_of(trial: FrozenTrial) -> dict[str, float]:
    """Each is met at zero or below. Before Optuna 5 they are a sampler's unnamed list."""
    found: Any = getattr(trial, "constraints", None) or trial.system_attrs.get("constraints") or {}
    pairs = found.items() if isinstance(found, dict) else enumerate(found)
    return {f"constraint {re.sub('[<>=]', '_', str(name))}".strip(): value for name, value in pairs}


def objective_name(place: int) -> str:
    return f"objective {place}"
