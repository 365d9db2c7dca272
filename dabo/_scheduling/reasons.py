"""The figures behind a decision, and their words."""

import math
from dataclasses import replace

from dabo._history.state import State
from dabo._scheduling.standings import Standings
from dabo._text import amount, units
from dabo.decisions import Decision

_UNLIKELY = 0.05
"""Below this chance to meet a constraint, that is given as the reason for a stop."""
_WITHIN = {1: "up to", -1: "from"}


def unmet_constraint(state: State, standings: Standings, row: int) -> str | None:
    if not standings.hardest_constraints:
        return None
    chance, constraint = standings.hardest_constraints[row]
    known = state.trials[standings.assessment.trials[row]].metrics.get(constraint.metric)
    if not known or chance >= _UNLIKELY:
        return None
    return f"it is too unlikely to meet {constraint}, being at {known[-1].value:.5g}"


def too_costly(state: State, standings: Standings, row: int) -> str:
    steps = standings.steps_for_a_gain(row) * state.settings.unit
    if not steps < math.inf:
        return "a gain from it would cost too much"
    cost = f"{amount(float(f'{steps:.2g}'))} {units(state.settings.time_attr)}"
    return f"a gain from it would cost too much, about {cost} on average"


def with_figures(
    decision: Decision, state: State, standings: Standings, row: int, by_the_end: bool
) -> Decision:
    """`by_the_end`: it rests on the chance to win, not on the rule's horizon and threshold."""
    improvement, acquired = standings.assessment.improvement, standings.acquisition
    if not improvement.posterior.probabilistic:
        basis = "judged by its rank so far, as the forecaster has failed"
        return replace(decision, reason=f"{decision.reason}; {basis}")
    target, margin, chance = (
        (
            standings.assessment.seen.ends[row],
            acquired.policy.least_gain,
            standings.win_chances[row],
        )
        if by_the_end
        else (acquired.horizons[row], float(acquired.margin), acquired.chances[row])
    )
    horizon = round(float(target) * standings.assessment.timeline.length)
    cap, limits, chance = improvement.likeliest_cap(row, target, margin) or (0, [], chance)
    threshold, forecast = improvement.threshold(margin, cap), improvement.forecast(row, target)
    aims = [f"beat {threshold:.5g}{_capped(state, limits)}"] if threshold is not None else []
    aim = " and ".join(aims + ["meet the constraints"] * bool(standings.hardest_constraints))
    odds = f"{_percent(chance)} chance to {aim} by {state.at(horizon)}"
    return replace(
        decision,
        reason=f"{decision.reason}; it has {odds}",
        horizon=horizon,
        threshold=threshold,
        chance=float(chance),
        forecast=(forecast.quantile(0.05), forecast.median, forecast.quantile(0.95)),
        task_difficulty=float(improvement.task_difficulty),
        config_difficulty=float(improvement.config_difficulty[row]),
    )


def _capped(state: State, limits: list[float | None]) -> str:
    caps = [
        f"at any {name}" if limit is None else f"with {name} {_WITHIN[sign]} {limit:.5g}"
        for (name, sign), limit in zip(state.settings.objectives, limits, strict=False)
    ]
    return f" {' and '.join(caps)}" * bool(caps)


def _percent(chance: float) -> str:
    percent = f"{100 * chance:.{0 if chance >= 0.095 else 1 if chance >= 0.001 else 3}f}%"
    return f"{'an' if percent.startswith(('8', '11%', '18%')) else 'a'} {percent}"
