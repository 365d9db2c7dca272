"""What an Optuna trial has said: its reports, its returned values and its constraints."""

import re
from itertools import count, takewhile
from typing import Any, Literal

from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, Trial

REASON = "dabo_reason"
"""The user attribute in which a pruned trial keeps the reason."""
_REPORTS = "dabo_reports"
"""The user attributes for reports of several objectives, which Optuna itself does not take."""
_REPORTS_AN_ATTRIBUTE = 256
"""Well within the 65,535 bytes that MySQL gives an attribute."""


def reports_of(trial: FrozenTrial) -> dict[int, list[float]]:
    """By step, in order: a value for each objective."""
    several = {
        step: list(map(float, values))
        for part in _report_parts(trial.user_attrs)
        for step, *values in part
    }
    single = {step: [value] for step, value in trial.intermediate_values.items()}
    return dict(sorted((several or single).items()))


def add_report(trial: Trial, step: int, values: list[float]) -> None:
    """Of several objectives. The values are stored as text, since JSON has no NaN."""
    parts = _report_parts(trial.user_attrs)
    if not parts or len(parts[-1]) >= _REPORTS_AN_ATTRIBUTE:
        parts.append([])
    trial.set_user_attr(_part_name(len(parts) - 1), [*parts[-1], [step, *map(repr, values)]])


def _report_parts(attributes: dict[str, Any]) -> list[list[Any]]:
    names = takewhile(attributes.__contains__, map(_part_name, count()))
    return [attributes[name] for name in names]


def _part_name(place: int) -> str:
    return f"{_REPORTS}:{place}" if place else _REPORTS


def constraints_of(trial: FrozenTrial) -> dict[str, float]:
    """Each is met at zero or below. Before Optuna 5 they are a sampler's unnamed list."""
    found: Any = getattr(trial, "constraints", None) or trial.system_attrs.get("constraints") or {}
    pairs = found.items() if isinstance(found, dict) else enumerate(found)
    return {f"constraint {re.sub('[<>=]', '_', str(name))}".strip(): value for name, value in pairs}


def modes_of(study: Study) -> list[Literal["min", "max"]]:
    return ["max" if each == StudyDirection.MAXIMIZE else "min" for each in study.directions]


def objective_name(place: int) -> str:
    return f"objective {place}"
