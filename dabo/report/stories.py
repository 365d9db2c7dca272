"""Each trial's fate in plain sentences, with the figures behind it."""

import math
from collections.abc import Sequence

from dabo.decisions import Decision
from dabo.record import Record, Report, TrialRecord
from dabo.report.standing import listed, metrics_at


def best_report(record: Record, index: int) -> Report | None:
    """The one that it is judged by; else its best feasible one, or that which misses by least."""
    trial = record.trials[index]
    if (place := record.scoreboard.place_of(index)) is not None:
        return trial.reports[place]
    if record.ends_only and trial.is_eligible:
        return trial.reports[-1]
    finite = (report for report in trial.reports if math.isfinite(report.value))
    return min(finite, key=lambda report: record.merit(trial, report), default=None)


def state_of(record: Record, trial: TrialRecord, decisions: Sequence[Decision]) -> str:
    """Its fate, or what it is doing while it has none."""
    complete = record.settings.complete
    if trial.earlier or trial.fate:
        return "earlier" if trial.earlier else str(trial.fate)
    if not trial.reports and (complete or not trial.starts):
        return "never started" if complete else "waiting"
    stop = decisions[-1].stop if decisions else math.inf
    return "running" if not complete and stop is not None and stop > trial.step else "paused"


def story(record: Record, index: int, decisions: Sequence[Decision], best: Report | None) -> str:
    trial = record.trials[index]
    text = "The baseline. " * (index == record.settings.baseline)
    if trial.first not in (None, index):
        text += f"A repeat of {record.trials[trial.first or 0].name}. "
    text += _fate(record, trial, decisions)
    if best and record.constraints:
        verdict = "Infeasible: at its nearest" if best.step in trial.excesses else "At its best"
        text += f" {verdict} it has {listed(metrics_at(record, trial, best.step))}."
    return text


def _fate(record: Record, trial: TrialRecord, decisions: Sequence[Decision]) -> str:
    state, where = state_of(record, trial, decisions), record.at(trial.step)
    reason = trial.reason or (decisions[-1].reason if decisions else "")
    match state:
        case "earlier":
            return "From a warm start: it cost this run nothing."
        case "waiting":
            return "Not started yet."
        case "never started":
            return "Never started: the run ended before its turn came."
        case "diverged":
            broken = (report for report in trial.reports if not math.isfinite(report.value))
            if report := next((r for r in broken if r.step > (trial.first_value_at or 0)), None):
                return f"Diverged at {record.at(report.step)}, where it reported {report.value}."
            return f"Diverged at {where}."
        case "finished":
            resumes = max(len(trial.starts) - 1, 0)
            pauses = {0: "", 1: ", after one pause"}.get(resumes, f", after {resumes} pauses")
            return f"Finished at {where}{pauses}{_because(trial.reason)}."
        case "failed":
            when = f"after {where}" if trial.reports else "before its first report"
            return f"Failed {when}{_because(reason)}."
    verb = {"killed": "Killed", "paused": "Paused", "running": "Running"}[state]
    opening = f"{verb} at {where}" if trial.reports else f"{verb} before its first report"
    if state == "paused" and (not decisions or decisions[-1].action != "pause"):
        spent = record.budget_spent and trial.step == trial.stop
        is_last = spent and record.trials[record.reporters[-1]] is trial
        reason = "the budget was spent" if is_last else "other trials came first"
    return f"{opening}{_because(reason)}.{_last_forecast(record, decisions, reason)}"


def _because(reason: str) -> str:
    return f": {reason.rstrip('.')}" if reason else ""


def _last_forecast(record: Record, decisions: Sequence[Decision], reason: str) -> str:
    last = next((past for past in reversed(decisions) if past.forecast), None)
    if last is None or last.forecast is None or last.horizon is None:
        return ""
    (low, median, high), horizon = last.forecast, record.at(last.horizon)
    interval = f"{median:.4g} (90% between {low:.4g} and {high:.4g})"
    if last.reason == reason or last.chance is None:  # a reason quotes its own decision's chance
        return f" Its forecast for {horizon} was {interval}."
    when = f"At {record.at(last.step)}" if last.step else "Before it started"
    aims = [f"beat {last.threshold:.5g}"] if last.threshold is not None else []
    aim = " and ".join(aims + ["meet the constraints"] * bool(record.constraints))
    chance = f"its chance to {aim} by {horizon} was {last.chance:.1%}"
    return f" {when}, {chance}, and its forecast {interval}."
