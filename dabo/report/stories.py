"""Each trial's fate in plain sentences, with the figures behind it."""

import math
import re
from collections.abc import Sequence

from dabo.decisions import Decision
from dabo.record import Record, Report, TrialRecord

_ODDS = re.compile(r"an? [\d.]+% chance to beat .*")


def step_name(record: Record) -> str:
    name = record.settings["time_attr"]
    return "step" if name == "training_iteration" else name


def amount(value: float) -> str:
    return f"{round(value, 3):,}".removesuffix(".0")


def at(record: Record, step: int) -> str:
    """A step in the user's own units: `epoch 4`."""
    return f"{step_name(record)} {amount(record.progress(step))}"


def reason_of(record: Record, reason: str) -> str:
    """A study counts steps from 1 and knows no `time_attr`."""
    return re.sub(r"(?<=by )step (\d+)$", lambda found: at(record, int(found[1])), reason)


def best_report(record: Record, trial: TrialRecord) -> Report | None:
    finite = (report for report in trial.reports if math.isfinite(report.value))
    pick = min if record.settings["mode"] == "min" else max
    return pick(finite, key=lambda report: report.value, default=None)


def state_of(record: Record, trial: TrialRecord, decisions: Sequence[Decision]) -> str:
    """Its fate, or what it is doing while it has none."""
    complete = record.settings.get("complete")
    if trial.earlier or trial.fate:
        return "earlier" if trial.earlier else str(trial.fate)
    if not trial.reports and (complete or not trial.starts):
        return "never started" if complete else "waiting"
    stop = decisions[-1].stop if decisions else math.inf
    return "running" if not complete and stop is not None and stop > trial.step else "paused"


def story(record: Record, trial: TrialRecord, decisions: Sequence[Decision]) -> str:
    state, where = state_of(record, trial, decisions), at(record, trial.step)
    latest = next((past for past in reversed(decisions) if past.chance is not None), None)
    reason = reason_of(record, trial.reason or (decisions[-1].reason if decisions else ""))
    match state:
        case "earlier":
            return "From a warm start: it cost this run nothing."
        case "waiting":
            return "Not started yet."
        case "never started":
            return "Never started: others had better prospects for as long as the run lasted."
        case "diverged":
            broken = (report for report in trial.reports if not math.isfinite(report.value))
            if report := next(broken, None):
                return f"Diverged at {at(record, report.step)}, where it reported {report.value}."
            return f"Diverged at {where}."
        case "finished":
            resumes = max(len(trial.starts) - 1, 0)
            pauses = {0: "", 1: ", after one pause"}.get(resumes, f", after {resumes} pauses")
            return f"Finished at {where}{pauses}{_because(trial.reason)}."
        case "failed":
            when = f"after {where}" if trial.reports else "before its first report"
            return f"Failed {when}{_because(reason)}."
    verb = {"killed": "Stopped", "paused": "Paused", "running": "Running"}[state]
    opening = f"{verb} at {where}" if trial.reports else f"{verb} before its first report"
    if state == "paused" and (not decisions or decisions[-1].action != "pause"):
        reason = "other trials came first"
    if reason.startswith("it has only "):
        return f"{opening}, with {reason.removeprefix('it has only ')}.{_outlook(record, latest)}"
    odds = "" if _ODDS.search(reason) else _last_odds(record, latest)
    return f"{opening}{_because(reason)}.{odds or _outlook(record, latest)}"


def _because(reason: str) -> str:
    return f": {reason.rstrip('.')}" if reason else ""


def _last_odds(record: Record, decision: Decision | None) -> str:
    odds = decision and _ODDS.search(reason_of(record, decision.reason))
    if not decision or not odds:
        return ""
    when = f"At {at(record, decision.step)}" if decision.step else "Before it started,"
    return f" {when} it had {odds[0]}."


def _outlook(record: Record, decision: Decision | None) -> str:
    if decision is None or decision.forecast is None or decision.horizon is None:
        return ""
    low, median, high = decision.forecast
    return (
        f" Its forecast for {at(record, decision.horizon)} was {median:.4g} "
        f"(90% between {low:.4g} and {high:.4g})."
    )
