"""A run's decisions as a DataFrame."""

import pandas as pd

from dabo.report.sources import Source, record_of

_FIGURES = ("threshold", "chance", "task_difficulty", "config_difficulty")
_QUANTILES = ("forecast_low", "forecast_median", "forecast_high")


def decision_table(source: Source) -> pd.DataFrame:
    """One row for each decision, in order. Steps are in the run's `time_attr` units."""
    record = record_of(source)
    decisions = record.decisions

    def column(name: str, kind: type = float) -> pd.Series:
        return pd.Series([getattr(decision, name) for decision in decisions], dtype=kind)

    table = pd.DataFrame(
        {
            "trial": column("trial", int),
            "name": [record.trials[decision.trial].name for decision in decisions],
            "action": [decision.action for decision in decisions],
            "reason": [decision.reason for decision in decisions],
            "step": column("step", int).map(lambda step: max(record.progress(step), 0)),
            "spent": column("spent", int) * record.settings.unit,
            **{name: column(name).map(record.progress) for name in ("stop", "horizon")},
            **{name: column(name) for name in _FIGURES},
        }
    )
    for position, name in enumerate(_QUANTILES):
        values = [decision.forecast and decision.forecast[position] for decision in decisions]
        table[name] = pd.Series(values, dtype=float)
    if record.settings.timed:
        table["time"] = pd.to_datetime(record.decision_times, unit="s", utc=True)
    return table
