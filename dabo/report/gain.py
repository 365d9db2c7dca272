"""What more budget would find: the chance of a better value, and by about how much."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dabo._history.events import Config
from dabo._history.timeline import timeline_of
from dabo._posterior.forecaster import Forecaster, NetworkForecaster
from dabo._posterior.improvement import Improvement
from dabo._posterior.observations import Observations
from dabo._space.encoding import Encoder, flatten
from dabo.errors import DaboError
from dabo.record import Record
from dabo.report.sources import Source, record_of
from dabo.report.view import thinned

_MOST_STARTED = 128
_MOST_UNTRIED = 128
_MARGINS = np.geomspace(0.004, 8, 24)
"""Gains at which the chance is asked for, in spreads of the values. The first is any gain."""


@dataclass(frozen=True)
class GainForecast:
    budget: float
    """The further budget that it is for, in `time_attr` units."""
    chance: float
    """That this finds a better value than the best so far, within any constraints."""
    gain: float | None
    """The median gain if it does, in the metric's units. None while no report is feasible."""


def forecast_gain(
    source: Source,
    budget: float | None = None,
    *,
    model: str | os.PathLike[str] | Forecaster | None = None,
) -> GainForecast | None:
    """What `budget` more would find: by default as much again as is spent, or one full trial.

    It changes nothing. None means that there is no finite value yet, or that the forecaster has
    failed.
    """
    if budget is not None and not budget > 0:
        raise DaboError(f"budget must be above 0, got {budget!r}")
    record = record_of(source)
    started = [record.trials[index] for index in record.ranking]
    started = [trial for trial in started if not trial.earlier]
    if not any(trial.first_value_at for trial in started):
        return None
    timeline, unit = timeline_of(record), record.settings.unit
    steps = max(record.spent, timeline.length) if budget is None else budget / unit

    half = _MOST_STARTED // 2
    started = started[:half] + thinned(started[half:], half)
    configs = [trial.sample for trial in started] + _untried(record)
    encoded = Encoder(configs).encode(configs)
    encoded = encoded if encoded.size else np.zeros((len(configs), 1), np.float32)
    curves = [timeline.curve(trial.reports) for trial in started]
    ends = np.full(len(configs), timeline.length)
    ends[: len(started)] = [trial.length or timeline.length for trial in started]
    forecaster = model if isinstance(model, Forecaster) else NetworkForecaster(model)
    seen = Observations.of(configs, encoded, ends.tolist(), curves, timeline, record.warping)
    improvement = Improvement(record, started, seen, timeline, forecaster, own_only=True)
    if not improvement.posterior.probabilistic:
        return None

    chances = improvement.chances(seen.ends, _MARGINS)
    costs = ends.copy()
    costs[: len(started)] = [
        0 if trial.final else end - trial.step for trial, end in zip(started, ends, strict=False)
    ]
    better = _chance_of_any(chances[costs > 0], costs[costs > 0], steps)
    margin = np.interp(-better[0] / 2, -better, _MARGINS) if better[0] else 0
    now, then = improvement.threshold(0), improvement.threshold(float(margin))
    gain = None if now is None or then is None else abs(then - now)
    return GainForecast(steps * unit, float(better[0]), gain)


def _chance_of_any(chances: np.ndarray, costs: np.ndarray, steps: float) -> np.ndarray:
    """At each margin, if the steps train the likeliest for their cost to the end, independently."""
    order = np.argsort(-chances[:, 0] / costs)
    chances, costs = chances[order], costs[order]
    afforded = np.clip((steps - (costs.cumsum() - costs)) / costs, 0, 1)
    return 1 - np.prod(1 - afforded[:, None] * chances, axis=0)


def has_work_left(record: Record) -> bool:
    """Whether more budget would find anything to train. If not, it takes a new run."""
    return _draws_more(record) or not all(trial.final or trial.earlier for trial in record.trials)


def _draws_more(record: Record) -> bool:
    settings = record.settings
    return bool(settings.space or settings.logged if settings.undrawn is None else settings.undrawn)


def _untried(record: Record) -> list[Config]:
    """Samples that are waiting. New combinations of values stand in for those not yet drawn."""
    trials = record.trials
    if waiting := [trial.sample for trial in trials if not (trial.reports or trial.final)]:
        return thinned(waiting, _MOST_UNTRIED)
    if has_work_left(record) and not _draws_more(record):
        return []
    configs, rng = [trial.sample for trial in trials], np.random.default_rng(0)
    tried = {frozenset(flatten(config).items()) for config in configs if config}
    drawn = (_recombined(configs, rng) for _ in range(_MOST_UNTRIED))
    return [config for config in drawn if frozenset(flatten(config).items()) not in tried]


def _recombined(configs: list[Config], rng: np.random.Generator) -> Config:
    mixed = dict(configs[rng.integers(len(configs))])
    for key, value in mixed.items():
        if isinstance(value, Mapping):
            parts = [each[key] for each in configs if isinstance(each.get(key), Mapping)]
            mixed[key] = _recombined(parts, rng)
        else:
            mixed[key] = configs[rng.integers(len(configs))].get(key, value)
    return mixed
