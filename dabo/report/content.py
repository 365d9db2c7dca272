"""Everything that the page shows, as plain data of bounded size."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from typing import Any

import numpy as np

from dabo._history.events import Config
from dabo._space.domains import is_number
from dabo._space.encoding import flatten
from dabo.decisions import Decision
from dabo.record import Record, Report, TrialRecord
from dabo.report import analysis, stories
from dabo.report.importance import Importance, importance
from dabo.report.sources import decisions_by_trial
from dabo.report.space_advice import is_logarithmic
from dabo.report.standing import metrics_at
from dabo.report.view import COLOURS, thinned, window

MOST_POINTS = 150_000
MOST_DECISIONS = 24_000
MOST_MARKS = 1500
MOST_AXES = 12
_LONGEST_TEXT = 300
_POINT = ("value", "objectives", "python", "checkpoint")


@dataclass(frozen=True)
class Entry:
    """A trial, with what is said about it."""

    index: int
    trial: TrialRecord
    decisions: list[Decision]
    state: str
    story: str
    best: Report | None
    merit: tuple[float, float]
    """How far `best` misses the constraints, then its loss. Infinite if it has none."""

    @property
    def infeasible(self) -> bool:
        return self.best is not None and self.merit[0] > 0


def entries_of(record: Record) -> list[Entry]:
    """The winner first; then those that could win, the other feasible ones, and the rest."""
    decisions = decisions_by_trial(record)
    entries = []
    for index, trial in enumerate(record.trials):
        own, best = decisions[index], stories.best_report(record, index)
        state, story = stories.state_of(record, trial, own), stories.story(record, index, own, best)
        merit = record.merit(trial, best) if best else (math.inf, math.inf)
        entries.append(Entry(index, trial, own, state, story, best, merit))
    winner, results = record.winner, record.scoreboard.losses

    def place(one: Entry) -> tuple[Any, ...]:
        wins, counts = winner and winner.trial == one.index, results[one.index] < math.inf
        return not wins, one.trial.earlier, not counts, one.merit, not one.trial.reports

    return sorted(entries, key=place)


def settings_of(config: Config) -> dict[str, Any]:
    flat = flatten(config)
    unset = {str(key): None for key, value in config.items() if value is None}
    return unset | {
        key: value[:_LONGEST_TEXT] if isinstance(value, str) else value
        for key, value in flat.items()
    }


def effects(entries: list[Entry]) -> Importance | None:
    started = [entry for entry in entries if entry.trial.reports]
    places = {merit: place for place, merit in enumerate(sorted({one.merit for one in started}))}
    return importance([one.trial.config for one in started], [places[one.merit] for one in started])


def chart_data(
    record: Record, entries: list[Entry], importance: Importance | None, front: Any = None
) -> dict[str, Any]:
    started = max(1, sum(bool(entry.trial.reports) for entry in entries))
    longest = max((trial.step for trial in record.trials), default=1)
    curves = ([report.value for report in trial.reports] for trial in record.trials)
    checks = thinned(analysis.checks(record), MOST_MARKS)
    return _rounded(
        {
            "metric": record.settings.metric,
            "mode": record.settings.mode,
            "step": record.step_name,
            "timed": record.settings.timed,
            "length": record.progress(max(record.settings.max_t or 1, longest)),
            "window": window(curves, record.settings.mode)._asdict(),
            "colours": COLOURS,
            "trials": [_trial(record, entry, started) for entry in entries],
            "axes": _axes(entries, importance, record.settings.space),
            "winner": record.winner and record.winner.trial,
            "baselineTrial": record.settings.baseline,
            "front": front and [{key: point[key] for key in _POINT} for point in front],
            "limits": [(each.metric, each.limit) for each in record.constraints],
            "gains": thinned(analysis.gains(record), MOST_MARKS),
            "baseline": record.baseline and record.baseline.value,
            "stints": analysis.stints(record),
            "policy": _policy(record),
            "checks": [[c.trial, c.low, c.median, c.high, c.actual, c.held] for c in checks],
        }
    )


def _axes(entries: list[Entry], importance: Importance | None, space: Any) -> list[dict[str, Any]]:
    """For the parallel coordinates: the keys that vary, the most important first."""
    rows, axes = [settings_of(entry.trial.config) for entry in entries if entry.best], []
    keys = [each.key for each in importance.effects] if importance else [k for r in rows for k in r]
    for key in dict.fromkeys(keys):
        values = [row[key] for row in rows if row.get(key) is not None]
        if len(set(values)) > 1:
            log = all(map(is_number, values)) and is_logarithmic(values)
            axes.append({"key": key, "log": log, "range": []} | _declared_scale(space, key))
    return axes[:MOST_AXES]


def _declared_scale(space: Any, key: str) -> dict[str, Any]:
    node = space["root"] if space else {}
    for name in [key] if any(own == key for own, _ in node.get("parts", [])) else key.split("/"):
        node = {str(own): part for own, part in node.get("parts", [])}.get(name, {})
    match node:
        case {"type": "uniform", "low": low, "high": high, "log": log}:
            return {"log": log, "range": [low, high]}
        case {"type": "integers", "first": first, "last": last, "log": log, "step": step}:
            return {"log": log, "range": [first * step, last * step]}
    return {}


def _trial(record: Record, entry: Entry, started: int) -> dict[str, Any]:
    trial, progress = entry.trial, record.progress
    reports = thinned(trial.reports, min(600, max(30, MOST_POINTS // started)))
    if entry.best and entry.best not in reports:
        reports = sorted([*reports, entry.best])
    decisions = thinned(entry.decisions, min(200, max(6, MOST_DECISIONS // started)))
    return {
        "index": entry.index,
        "name": trial.name,
        "state": entry.state,
        "best": entry.best and entry.best.value,
        "infeasible": entry.infeasible,
        "metrics": [*metrics_at(record, trial, entry.best.step if entry.best else 0).items()],
        "config": list(settings_of(trial.config).items()),
        "steps": [progress(report.step) for report in reports],
        "values": [report.value for report in reports],
        "pauses": thinned([progress(step) for step in _pauses(trial)], 50),
        "decided": len(entry.decisions),
        "decisions": [
            {
                "step": progress(decision.step) if decision.step else None,
                "action": decision.action,
                "reason": decision.reason,
                "horizon": decision.horizon and progress(decision.horizon),
                "threshold": decision.threshold,
                "forecast": decision.forecast,
            }
            for decision in decisions
        ],
    }


def _pauses(trial: TrialRecord) -> list[int]:
    """The steps at which it left its worker, and later went on."""
    times = [report.time for report in trial.reports]
    reached = (bisect_right(times, start) for start in trial.starts[1:])
    return sorted({trial.reports[count - 1].step for count in reached if count})


def _policy(record: Record) -> dict[str, Any]:
    """The horizon and threshold of each job that a forecast chose."""
    unit = record.settings.unit
    chosen = [past for past in record.decisions if past.stop and past.horizon is not None]
    chosen = thinned(chosen, MOST_MARKS)
    return {
        "spent": [past.spent * unit for past in chosen],
        "task": [past.task_difficulty for past in chosen],
        "config": [past.config_difficulty for past in chosen],
        "ahead": [((past.horizon or 0) - past.step) * unit for past in chosen],
        "threshold": [past.threshold for past in chosen],
    }


def _rounded(data: Any) -> Any:
    """Nine digits are more than a chart shows, and JSON has no NaN."""
    if isinstance(data, float | np.floating):
        return float(f"{data:.9g}") if math.isfinite(data) else None
    if isinstance(data, dict):
        return {key: _rounded(value) for key, value in data.items()}
    return [_rounded(item) for item in data] if isinstance(data, list | tuple) else data
