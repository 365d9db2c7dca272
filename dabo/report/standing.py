"""How a run stands against its baseline and its constraints, as figures and as sentences."""

import math
from typing import Any

from dabo._text import amount
from dabo.record import Record, TrialRecord
from dabo.report.snippets import as_json

Figures = dict[str, Any]


def baseline_figures(record: Record) -> Figures | None:
    """`gain` is the winner's over it: negative only if the baseline misses the constraints."""
    if (baseline := record.baseline) is None:
        return None
    trial, best, gain = record.trials[baseline.trial], record.winner, None
    if best and baseline.value is not None:
        gain = record.sign * (baseline.value - best.value) + 0.0
    return {
        "trial": trial.name,
        "config": as_json(trial.config),
        "value": baseline.value,
        "step": record.progress(trial.step) if trial.reports else None,
        "fate": trial.fate,
        "feasible": baseline.feasible,
        "won": bool(best and baseline.trial in (best.trial, record.trials[best.trial].first)),
        "gain": gain,
    }


def constraint_figures(record: Record) -> Figures | None:
    """`metrics` are the winner's, or if no report is feasible, those of the `nearest`."""
    if not record.constraints:
        return None
    best, nearest, metrics = record.winner, None, None
    if best:
        metrics = {each.metric: best.metrics.get(each.metric) for each in record.constraints}
    elif (found := record.nearest()) and found[1].step in found[0].excesses:
        trial, report = found
        metrics = metrics_at(record, trial, report.step)
        nearest = {"trial": trial.name, "config": as_json(trial.config), "value": report.value}
        nearest["step"] = record.progress(report.step)
    limits = list(map(str, record.constraints))
    return {"limits": limits, "met": bool(best), "metrics": metrics, "nearest": nearest}


def metrics_at(record: Record, trial: TrialRecord, step: int) -> dict[str, float | None]:
    """None for one that it has given no finite value of."""
    known = {name: value for name, value in trial.metrics_at(step).items() if math.isfinite(value)}
    return {name: known.get(name) for name in record.tracked}


def listed(metrics: dict[str, float | None]) -> str:
    return ", ".join(
        f"no value of {name}" if value is None else f"{name} {value:.6g}"
        for name, value in metrics.items()
    )


def sentences(
    baseline: Figures | None, constraints: Figures | None, metric: str, time_attr: str, best: str
) -> dict[str, str]:
    """By label. `best` is what to call the best trial: "winner" or "leader"."""
    said = {}
    if constraints:
        said["Limits"] = ", ".join(constraints["limits"]) + "."
        if nearest := constraints["nearest"]:
            said["Nearest"] = (
                f"{nearest['trial']}, with {listed(constraints['metrics'])} and {metric} "
                f"{nearest['value']:.6g} at {time_attr} {amount(nearest['step'])}."
            )
        elif constraints["met"]:
            said["Limits"] += f" The {best} has {listed(constraints['metrics'])}."
    if baseline:
        said["Baseline"] = _baseline(baseline, metric, time_attr, best)
    return said


def _baseline(baseline: Figures, metric: str, time_attr: str, best: str) -> str:
    value, gain = baseline["value"], baseline["gain"]
    if value is None:
        return f"{baseline['trial']} has reported no finite {metric}."
    text = f"{baseline['trial']}: best {metric} {value:.6g}"
    if baseline["fate"] != "finished":  # so the gain is not over its whole curve
        text += f" by {time_attr} {amount(baseline['step'])}, short of its end"
    text += "." if baseline["feasible"] else ", outside the constraints."
    if baseline["won"]:
        return f"{text} The baseline is the {best}: no trial has beaten it."
    if not gain:
        return text if gain is None else f"{text} The {best} only equals it."
    share = f" ({100 * abs(gain / value):.3g}%)" if abs(gain) < 10 * abs(value) else ""
    return f"{text} The {best} is {'better' if gain > 0 else 'worse'} by {abs(gain):.4g}{share}."
