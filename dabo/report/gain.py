"""What more budget would find, by the forecast that the search itself goes by."""

import math
import os
from collections.abc import Mapping, Sequence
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
from dabo._space.domains import MISSING, copied
from dabo._space.encoding import flatten
from dabo._space.space import Space
from dabo.errors import DaboError
from dabo.policy import Floats, Policy
from dabo.record import Record
from dabo.report.sources import Source, record_of
from dabo.report.space_advice import Widening
from dabo.report.space_tree import value_at

Model = str | os.PathLike[str] | Forecaster | None

_STAND_INS = 128
_SHARE, _POWER = 0.56, 0.79
"""Trials fail together, so n expected gains count as `_SHARE * n ** _POWER` independent ones."""
LEAST_CHANCE, _LEAST_SHARE = 0.5, 0.02
"""More budget pays from this chance, if the expected gain is this share of what is at stake."""
_LEAST_FOR_A_FIRST = 0.2
"""The chance from which it pays while there is no winner at all."""
_REPEATS_SHARE = 0.4
"""The most of a budget that goes to the repeats of a new winner."""


@dataclass(frozen=True)
class GainForecast:
    budget: float
    """The further budget that it is for, in `time_attr` units."""
    chance: float
    """That this finds a better value than the best so far, within any constraints."""
    gain: float | None
    """The median gain if it does, in the metric's units. None while no report is feasible."""
    done: bool
    """Whether that is too unlikely or too small to be worth the budget."""


def forecast_gain(
    source: Source, budget: float | None = None, *, model: Model = None
) -> GainForecast | None:
    """What `budget` more would find: by default as much again as is spent, or one full result.

    It changes nothing. None means that there is no finite value yet, or that the forecaster has
    failed. With `objectives` it is for a typical point of the front.
    """
    if budget is not None and not budget > 0:
        raise DaboError(f"budget must be above 0, got {budget!r}")
    record = record_of(source)
    return gain_of(record, standings_of(record, model), budget)


def usual_budget(record: Record) -> float:
    """As much again, and at least a full trial with its repeats. In `time_attr` units."""
    repeat = record.settings.repeat
    result = timeline_of(record).length * (len(repeat[1]) if repeat else 1)
    return max(record.spent, result) * record.settings.unit


def gain_of(
    record: Record, standings: Standings | None, budget: float | None
) -> GainForecast | None:
    if standings is None:
        return None
    budget, repeat = budget or usual_budget(record), record.settings.repeat
    trials = budget / record.settings.unit / timeline_of(record).length
    if repeat:
        trials -= min(2 * (len(repeat[1]) - 1), _REPEATS_SHARE * trials)
    prospects, improvement = standings.prospects, standings.assessment.improvement
    endless = (standings.steps == 0) & _draws_more(record)
    chances = -np.expm1(-_SHARE * expected_gains(prospects, endless, trials) ** _POWER)
    margin = float(np.interp(-chances[0] / 2, -chances, prospects.margins))
    chance, cap = float(chances[0]), improvement.middle_cap()
    best, then = record.winner, improvement.threshold(margin, cap)
    if best is None or then is None:
        return GainForecast(budget, chance, None, done=chance < _LEAST_FOR_A_FIRST)
    now = improvement.threshold(0, cap) or 0 if record.settings.objectives else best.value
    gain, step = max(record.sign * (now - then), 0), record.resolution.step
    pays = chance >= LEAST_CHANCE and chance * gain > _LEAST_SHARE * _at_stake(record, now)
    gain = step * max(1, round(gain / step)) if step else gain
    return GainForecast(budget, chance, gain, done=not pays)


def _at_stake(record: Record, value: float) -> float:
    """How far `value` is from the metric's bound, or from the median trial if that is nearer."""
    loss, losses = record.sign * value, record.losses[np.isfinite(record.losses)]
    to_bound, to_median = loss - record.warping.floor, float(np.median(losses)) - loss
    return min(to_bound, to_median) if to_median > 0 else min(to_bound, abs(loss))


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


def standings_of(
    record: Record, model: Model = None, widenings: Sequence[Widening] = ()
) -> Standings | None:
    """As the search would see it if it went on. None if there is no forecast."""
    if not record.has_value:
        return None
    settings, state, space, policy = record.settings, _reopened(record), None, Policy()
    if settings.space and settings.proposes is not False and _draws_more(record) and not widenings:
        with suppress(DaboError):  # it holds code
            space = Space.from_json(settings.space)
    may_be_new = _draws_more(record) or not has_work_left(record)
    if widenings or (space is None and may_be_new and not state.having("new").any()):
        state = Record.from_events(state.events)
        for config in _stand_ins(record, widenings):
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


def _stand_ins(record: Record, widenings: Sequence[Widening]) -> list[Config]:
    """For samples that are not drawn yet: new combinations of the values tried, or wider ones."""
    configs, rng = [trial.sample for trial in record.trials], np.random.default_rng(0)
    tried = {frozenset(flatten(config).items()) for config in configs if config}
    drawn = [copied(_recombined(configs, rng)) for _ in range(_STAND_INS)]
    for (*groups, name), _, _, domain in widenings:
        for group in (value_at(config, tuple(groups)) for config in drawn):
            if isinstance(group, dict) and group.get(name, MISSING) not in (MISSING, None):
                group[name] = domain.at(rng.random())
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
