"""Each trial's fate in plain sentences, with the figures behind it."""

import math
from collections.abc import Sequence

import numpy as np

from dabo._text import amount
from dabo.decisions import Decision
from dabo.record import Record, Report, TrialRecord
from dabo.report.standing import Figures, listed, metrics_at

_ODDS = "; it has "
"""What follows this in a decision's reason is its chance, with the threshold and any cap."""


def best_report(record: Record, index: int) -> Report | None:
    """The one that it is judged by; else its best feasible one, or that which misses by least."""
    trial = record.trials[index]
    if (place := record.scoreboard.place_of(index)) is not None:
        return trial.reports[place]
    if record.ends_only and trial.is_eligible:
        return trial.reports[-1]
    finite = (report for report in trial.reports if math.isfinite(report.value))
    return min(finite, key=lambda report: record.merit(trial, report), default=None)


def passed_over(record: Record, trial: TrialRecord, step: int) -> Figures | None:
    """The curve's best point and why it does not count, if the trial is judged at another step."""
    losses = np.where(np.isfinite(trial.curve), record.sign * trial.curve, np.inf)
    place = int(losses.argmin())
    if losses[place] >= losses[trial.steps.index(step)]:
        return None
    report, why = trial.reports[place], "it is put down to luck"
    if report.step in trial.excesses:
        why = "it misses the constraints"
    elif record.ends_only:
        why = "only the value at the end does"
    elif trial.discarded[place]:
        why = "its checkpoint has been deleted"
    elif not trial.counting(record.settings.score)[place]:
        lacks = record.settings.objectives and not np.isfinite(trial.objective_losses[place]).all()
        why = "it lacks an objective" if lacks else "no checkpoint of that step was saved"
    return {"value": report.value, "step": record.progress(report.step), "why": why}


def passed_over_sentence(passed: Figures, mode: str, step_name: str) -> str:
    point = f"{passed['value']:.6g} at {step_name} {amount(passed['step'])}"
    extreme = "lowest" if mode == "min" else "highest"
    return f"Its {extreme} value, {point}, does not count: {passed['why']}."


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
    if best and (passed := passed_over(record, trial, best.step)):
        text += f" {passed_over_sentence(passed, record.settings.mode, record.step_name)}"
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
    if last.reason == reason or _ODDS not in last.reason:
        return f" Its forecast for {horizon} was {interval}."
    when = f"At {record.at(last.step)}" if last.step else "Before it started"
    return f" {when}, it had {last.reason.rpartition(_ODDS)[2]}, and its forecast was {interval}."
