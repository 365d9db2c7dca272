"""Everything that the page shows, as plain data of bounded size."""

import math
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from dabo._history.events import Config
from dabo._history.repeats import without_key
from dabo._history.scoreboard import Ranked
from dabo._space.domains import is_number
from dabo._space.encoding import flatten
from dabo.decisions import Decision
from dabo.record import Record, Report, TrialRecord
from dabo.report import analysis, stories
from dabo.report.importance import Importance, importance
from dabo.report.ranges import is_logarithmic
from dabo.report.sources import decisions_by_trial
from dabo.report.standing import metrics_at
from dabo.report.view import COLOURS, thinned, window

MOST_POINTS = 150_000
MOST_DECISIONS = 24_000
MOST_MARKS = 1500
MOST_AXES = 12
_LONGEST_TEXT = 300
_MOST_REPORTED = 32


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
    ranked: Ranked | None
    """With `repeat`, its configuration, once that has a result."""

    @property
    def infeasible(self) -> bool:
        return self.best is not None and self.merit[0] > 0


def entries_of(record: Record) -> list[Entry]:
    """The winner first; then those that could win, the other feasible ones, and the rest.

    With `repeat` they are in the order of their configurations.
    """
    decisions = decisions_by_trial(record)
    ranking = record.scoreboard.ranking if record.settings.repeat else []
    ranks = {record.trials[each.trial].first: rank for rank, each in enumerate(ranking)}
    entries = []
    for index, trial in enumerate(record.trials):
        own, best = decisions[index], stories.best_report(record, index)
        state, story = stories.state_of(record, trial, own), stories.story(record, index, own, best)
        merit = record.merit(trial, best) if best else (math.inf, math.inf)
        ranked = ranking[ranks[trial.first]] if trial.first in ranks else None
        entries.append(Entry(index, trial, own, state, story, best, merit, ranked))
    winner, results = record.winner, record.scoreboard.losses

    def place(one: Entry) -> tuple[Any, ...]:
        wins, counts = winner and winner.trial == one.index, results[one.index] < math.inf
        rank = ranks.get(one.trial.first, len(ranks))
        return not wins, one.trial.earlier, rank, not counts, one.merit, not one.trial.reports

    return sorted(entries, key=place)


def configurations(record: Record, entries: list[Entry]) -> list[TrialRecord]:
    """The first trial of each, in the order of `entries`."""
    firsts = (one.index if one.trial.first is None else one.trial.first for one in entries)
    return [record.trials[first] for first in dict.fromkeys(firsts)]


def settings_of(config: Config) -> dict[str, Any]:
    flat = flatten(config)
    unset = {str(key): None for key, value in config.items() if value is None}
    return unset | {
        key: value[:_LONGEST_TEXT] if isinstance(value, str) else value
        for key, value in flat.items()
    }


def effects(record: Record, entries: list[Entry]) -> Importance | None:
    if record.settings.repeat:
        trials = [trial for trial in configurations(record, entries) if trial.reports]
        return importance([_searched(record, trial) for trial in trials], range(len(trials)))
    started = [entry for entry in entries if entry.trial.reports]
    places = {merit: place for place, merit in enumerate(sorted({one.merit for one in started}))}
    return importance([one.trial.config for one in started], [places[one.merit] for one in started])


def _searched(record: Record, trial: TrialRecord) -> Config:
    repeat = record.settings.repeat
    return without_key(trial.config, repeat[0]) if repeat else trial.config


def chart_data(
    record: Record, entries: list[Entry], importance: Importance | None, front: Any = None
) -> dict[str, Any]:
    started = max(1, sum(bool(entry.trial.reports) for entry in entries))
    longest = max((trial.step for trial in record.trials), default=1)
    curves = ([report.value for report in trial.reports] for trial in record.trials)
    checks = thinned(analysis.checks(record), MOST_MARKS)
    reported = _reported_names(record)
    return _rounded(
        {
            "metric": record.settings.metric,
            "mode": record.settings.mode,
            "step": record.step_name,
            "timed": record.settings.timed,
            "length": record.progress(max(record.settings.max_t or 1, longest)),
            "window": window(curves, record.settings.mode)._asdict(),
            "colours": COLOURS,
            "repeat": record.settings.repeat,
            "trials": [_trial(record, entry, started, reported) for entry in entries],
            "reported": reported,
            "axes": _axes(record, entries, importance),
            "winner": record.winner and record.winner.trial,
            "baselineTrial": record.settings.baseline,
            "front": front and list(map(_point, front)),
            "limits": [(each.metric, each.limit) for each in record.constraints],
            "gains": thinned(analysis.gains(record), MOST_MARKS),
            "baseline": record.baseline and record.baseline.value,
            "stints": analysis.stints(record),
            "policy": _policy(record),
            "checks": [[c.trial, c.low, c.median, c.high, c.actual, c.held] for c in checks],
        }
    )


def _axes(
    record: Record, entries: list[Entry], importance: Importance | None
) -> list[dict[str, Any]]:
    """For the parallel coordinates: the keys that vary, the most important first."""
    rows, axes = [settings_of(_searched(record, one.trial)) for one in entries if one.best], []
    space = record.settings.space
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


def _point(point: dict[str, Any]) -> dict[str, Any]:
    shown = {key: point[key] for key in ("value", "objectives", "python", "checkpoint")}
    return shown | {"id": f"{point['index']}-{point['step']}"}


def _reported_names(record: Record) -> list[str]:
    """The other metrics that can be searched: those that most reports have."""
    results = (result for trial in record.trials for result in trial.results)
    counts = Counter(name for result in results for name in result)
    return [name for name, _ in counts.most_common(_MOST_REPORTED)]


def _reported(entry: Entry, names: list[str]) -> list[Any]:
    """Each one's latest value by the trial's best report, or else its first after that."""
    trial = entry.trial
    until = trial.steps.index(entry.best.step) + 1 if entry.best else len(trial.reports)
    results = [*reversed(trial.results[:until]), *trial.results[until:]]
    known = (
        (own for each in results if (own := each.get(name, math.nan)) == own) for name in names
    )
    values = (next(own, None) for own in known)
    return [value[:_LONGEST_TEXT] if isinstance(value, str) else value for value in values]


def _trial(record: Record, entry: Entry, started: int, reported: list[str]) -> dict[str, Any]:
    trial, progress, ranked = entry.trial, record.progress, entry.ranked
    reports = thinned(trial.reports, min(600, max(30, MOST_POINTS // started)))
    if entry.best and entry.best not in reports:
        reports = sorted([*reports, entry.best])
    decisions = thinned(entry.decisions, min(200, max(6, MOST_DECISIONS // started)))
    return {
        "index": entry.index,
        "name": trial.name,
        "state": entry.state,
        "best": entry.best and entry.best.value,
        "configuration": trial.first,
        "mean": ranked and ranked.value,
        "repeats": ranked and [own and own[1].value for own in ranked.repeats],
        "infeasible": entry.infeasible,
        "metrics": [*metrics_at(record, trial, entry.best.step if entry.best else 0).items()],
        "reported": _reported(entry, reported),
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
