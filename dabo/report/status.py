"""Where a run stands, in a few lines: for Tune's progress output and `dabo status`."""

import os
import time
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from dabo._space.literals import to_json
from dabo._text import amount, compute_time, printable
from dabo.record import Record
from dabo.report import standing
from dabo.report.gain import forecast_gain

_GROUPS = {"new": "not started", "killed": "stopped", "never started": "not started"}
_WORDS = {"stopped": "killed"}
"""The report's word, for a key that programs read under another."""
_ALWAYS_SHOWN = ("running", "paused", "stopped", "finished")
_SHOWN = (*_ALWAYS_SHOWN, "diverged", "failed", "not started")


@dataclass(frozen=True)
class Status:
    """Amounts are in `time_attr` units."""

    complete: bool
    metric: str
    time_attr: str
    best: dict[str, Any] | None
    """Its trial, config, value and step."""
    spent: float
    budget: float | None
    left: float | None
    seconds_left: float | None
    seconds_since_update: float
    trials: dict[str, int]
    chance: float | None
    """That `chance_within` more finds a better value: what is left, or else as much again."""
    chance_within: float | None
    baseline: standing.Figures | None = None
    constraints: standing.Figures | None = None
    compute_seconds: float | None = None
    budget_seconds: float | None = None
    gpus: bool = False
    """Whether those two are in GPU time."""

    @classmethod
    def of(cls, record: Record, model: str | os.PathLike[str] | None = None) -> "Status":
        settings, now = record.settings, time.time()
        unit, complete = settings.unit, bool(settings.complete)
        budget, deadline = settings.budget, settings.deadline
        left = budget and max(0, budget - record.spent) * unit
        own = [trial for trial in record.trials if not trial.earlier]
        counts = Counter(_GROUPS.get(name := t.fate or t.status, name) for t in own)
        within = left
        if settings.budget_seconds and record.compute:
            further = max(0, settings.budget_seconds / record.compute - 1)
            within = round(further * record.spent) * unit
        gain = forecast_gain(record, None if complete else within or None, model=model)
        best = None
        if found := record.winner:
            best = {"trial": record.trials[found.trial].name, "config": to_json(found.config)}
            best |= {"value": found.value, "step": record.progress(found.step)}
        return cls(
            complete=complete,
            metric=settings.metric,
            time_attr=settings.time_attr,
            best=best,
            spent=record.spent * unit,
            budget=budget and budget * unit,
            left=left,
            seconds_left=max(0, deadline - now) if deadline and not complete else None,
            seconds_since_update=max(0, now - record.updated),
            trials={name: counts[name] for name in _SHOWN},
            chance=gain.chance if gain else None,
            chance_within=gain.budget if gain else None,
            baseline=standing.baseline_figures(record),
            constraints=standing.constraint_figures(record),
            compute_seconds=record.compute or None,
            budget_seconds=settings.budget_seconds,
            gpus=any(trial.gpus for trial in own),
        )

    def __str__(self) -> str:
        title = f"unfinished, last active {_duration(self.seconds_since_update)} ago"
        spent = f"{amount(self.spent)} {self.time_attr} units"
        if self.budget is not None and self.left is not None:
            spent += f" of {amount(self.budget)}, {amount(self.left)} left"
        if self.budget_seconds:
            used, whole = self.compute_seconds or 0, self.budget_seconds
            spent += f"; {compute_time(used, self.gpus)} of {compute_time(whole, self.gpus)}"
        if self.seconds_left is not None:
            spent += f"; {_duration(self.seconds_left)} of the time budget left"
        shown = [(name, n) for name, n in self.trials.items() if n or name in _ALWAYS_SHOWN]
        counts = (f"{n} {_WORDS.get(name, name)}" for name, n in shown)
        unmet = self.constraints and self.constraints["nearest"]
        rows = {"Best": "none that meets the constraints" if unmet else "none yet"}
        name = "winner" if self.complete else "leader"
        rows |= standing.sentences(
            self.baseline, self.constraints, self.metric, self.time_attr, name
        )
        rows |= {"Spent": spent, "Trials": ", ".join(counts)}
        if best := self.best:
            where = f"{self.time_attr} {amount(best['step'])}"
            rows["Best"] = f"{self.metric} {best['value']:.6g}, by {best['trial']} at {where}"
        if self.chance is not None and self.chance_within is not None:
            more = f"{amount(self.chance_within)} more"
            aim = "a feasible trial" if unmet else f"a better {self.metric}"
            rows["Chance"] = f"{self.chance:.0%} that {more} would find {aim}"
        lines = (printable(f"  {name:<8} {text}") for name, text in rows.items())
        return "\n".join([f"DABO status: {'finished' if self.complete else title}", *lines])


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
