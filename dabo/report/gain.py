"""What more budget would find, by the forecast and the price that the search itself goes by."""

import math
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from dabo._acquisition.assessment import Assessor
from dabo._acquisition.candidates import Candidates
from dabo._acquisition.price import Prospects
from dabo._history import events
from dabo._history.events import Config
from dabo._history.timeline import timeline_of
from dabo._posterior.forecaster import Forecaster, NetworkForecaster
from dabo._scheduling.budget import Budget
from dabo._scheduling.standings import Standings
from dabo._space.encoding import flatten
from dabo._space.space import Space
from dabo.errors import DaboError
from dabo.policy import Floats, Policy
from dabo.record import Record
from dabo.report.sources import Source, record_of

Model = str | os.PathLike[str] | Forecaster | None

_STAND_INS = 128
_SHARE, _POWER = 0.56, 0.79
"""Trials fail together, so n expected gains count as `_SHARE * n ** _POWER` independent ones."""


@dataclass(frozen=True)
class GainForecast:
    budget: float
    """The further budget that it is for, in `time_attr` units."""
    chance: float
    """That this finds a better value than the best so far, within any constraints."""
    gain: float | None
    """The median gain if it does, in the metric's units. None while no report is feasible."""
    done: bool
    """Whether a further gain would cost too much, by the price that ends a search."""


def forecast_gain(
    source: Source, budget: float | None = None, *, model: Model = None
) -> GainForecast | None:
    """What `budget` more would find: by default as much again as is spent, or one full trial.

    It changes nothing. None means that there is no finite value yet, that the forecaster has
    failed, or that the search has `repeat` or `objectives`, whose gain is not forecast.
    """
    if budget is not None and not budget > 0:
        raise DaboError(f"budget must be above 0, got {budget!r}")
    record = record_of(source)
    return gain_of(record, standings_of(record, model), budget)


def gain_of(
    record: Record, standings: Standings | None, budget: float | None
) -> GainForecast | None:
    settings, length = record.settings, timeline_of(record).length
    if standings is None or settings.repeat or settings.objectives:
        return None
    steps = max(record.spent, length) if budget is None else budget / settings.unit
    prospects, improvement = standings.prospects, standings.assessment.improvement
    endless = standings.steps == 0 if _draws_more(record) else np.zeros(len(standings.steps), bool)
    expected = expected_gains(prospects, endless, steps / standings.assessment.typical_length)
    chances = -np.expm1(-_SHARE * expected**_POWER)
    margin = np.interp(-chances[0] / 2, -chances, prospects.margins)
    best, then, gain = record.winner, improvement.threshold(float(margin)), None
    if best and then is not None:
        gain, step = max(record.sign * (best.value - then), 0), record.resolution.step
        gain = step * max(1, round(gain / step)) if step else gain
    done = bool(best) and standings.is_done
    return GainForecast(steps * settings.unit, float(chances[0]), gain, done)


def expected_gains(prospects: Prospects, endless: np.ndarray, trials: float) -> Floats:
    """[margins]: how many rows should pass each, if `trials` go to the likeliest for their cost.

    The `endless` rows stand for any number of their kind.
    """
    chances, costs = prospects.chances, prospects.costs[:, 0]
    order = np.argsort(-chances[:, 0] / costs)
    order = order[chances[order, 0] > 0]
    afforded = np.clip((trials - (costs[order].cumsum() - costs[order])) / costs[order], 0, 1)
    found = afforded @ -np.log1p(-chances[order].clip(max=1 - 1e-15))
    rest = max(0, trials - costs[order].sum())
    return found + rest * chances[endless].sum(0) / (costs[endless].sum() or math.inf)


def standings_of(record: Record, model: Model = None) -> Standings | None:
    """As the search would see it if it went on. None if there is no forecast."""
    if not record.has_value:
        return None
    state, space, policy = _reopened(record), None, Policy()
    if record.settings.space and record.settings.proposes is not False and _draws_more(record):
        with suppress(DaboError):  # it holds code
            space = Space.from_json(record.settings.space)
    if (
        space is None
        and not state.having("new").any()
        and (_draws_more(record) or not has_work_left(record))
    ):
        state = Record.from_events(state.events)
        for config in _stand_ins(record):
            state.apply(events.Added(len(state.trials), config))
    forecaster = model if isinstance(model, Forecaster) else NetworkForecaster(model)
    candidates = Candidates(state, space, forecaster)
    assessment = Assessor(state, candidates, policy, forecaster).assess(None)
    if not assessment.improvement.posterior.probabilistic:
        return None
    return Standings(state, policy, Budget(state), assessment, candidates.unproposed)


def has_work_left(record: Record) -> bool:
    """Whether more budget would find anything to train. If not, it takes a new run."""
    return _draws_more(record) or not all(trial.final or trial.earlier for trial in record.trials)


def _reopened(record: Record) -> Record:
    """Without the ends that more budget would withdraw."""
    if not any(
        trial.fate in ("killed", "never started") and not trial.final for trial in record.trials
    ):
        return record
    state = Record.from_events(record.events)
    state.earlier_runs, state.settings = record.earlier_runs, replace(record.settings)
    for index, trial in enumerate(state.trials):
        if trial.fate in ("killed", "never started") and not trial.final:
            state.apply(events.Reopened(index))
    return state


def _draws_more(record: Record) -> bool:
    settings = record.settings
    return bool(settings.space or settings.logged if settings.undrawn is None else settings.undrawn)


def _stand_ins(record: Record) -> list[Config]:
    """New combinations of the values tried, for samples that are not drawn yet."""
    configs, rng = [trial.sample for trial in record.trials], np.random.default_rng(0)
    tried = {frozenset(flatten(config).items()) for config in configs if config}
    drawn = (_recombined(configs, rng) for _ in range(_STAND_INS))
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
