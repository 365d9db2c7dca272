"""One recommendation: stop, continue or widen, with its expected gain, its cost and its command."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from dabo._scheduling.budget import has_reached_goal
from dabo._scheduling.standings import Standings
from dabo._space.encoding import Encoder
from dabo._text import amount, compute_time, units
from dabo.record import Record
from dabo.report.commands import Commands
from dabo.report.gain import (
    LEAST_CHANCE,
    GainForecast,
    Model,
    gain_of,
    has_work_left,
    standings_of,
    usual_budget,
)
from dabo.report.space_advice import SpaceAdvice, key_of

Action = Literal["stop", "continue", "widen"]

_FEWEST_TO_TELL = 6
"""Started configurations, or two more than the keys that vary."""
_LEAST_TO_SIZE = 0.05
"""Below this chance, the size of a gain is only the forecast's far tail."""


@dataclass(frozen=True)
class NextStep:
    action: Action
    reason: str
    command: str | None = None
    sure: bool = True
    """False where the evidence is too thin to tell, and `action` is only the safer course."""
    budget: float | None = None
    """What is forecast, in `time_attr` units: for "stop", what going on would take."""
    seconds: float | None = None
    """The same as compute."""
    chance: float | None = None
    gain: float | None = None


class Adviser:
    def __init__(
        self,
        record: Record,
        standings: Standings | None,
        space: SpaceAdvice,
        location: str | None,
        model: Model = None,
    ) -> None:
        self._record, self._standings, self._space, self._model = record, standings, space, model
        self._commands, self._settings = Commands(record, location), record.settings
        self._running = not record.settings.complete and has_work_left(record)

    def next_step(self) -> NextStep:
        record, settings = self._record, self._settings
        if has_reached_goal(record):
            return NextStep("stop", f"The winner has reached the goal of {settings.goal:.6g}.")
        if self._space.evidence == "identical curves":
            reason = "All curves are the same. Check that the script uses its configuration."
            return NextStep("stop", reason)
        if self._space.widenings:
            return self._widen()
        if self._running:
            reason, left = "The run has not ended.", self._left()
            gain = gain_of(record, self._standings, left or None)
            return self._priced("continue", reason, self._commands.resume(), gain)
        if not record.has_value:
            reason = f"It cannot tell: no trial has reported a finite {settings.metric}."
            return NextStep("stop", reason, sure=False)
        return self._go_on_or_stop()

    def _widen(self) -> NextStep:
        record, widenings = self._record, self._space.widenings
        reason = " ".join(
            f"The best {key_of(path)} seems to lie beyond the {side} edge of {was}."
            for path, side, was, _ in widenings
        )
        has_room = not self._settings.has_budget or self._left() >= usual_budget(record) / 2
        more = None if self._running and has_room else usual_budget(record)
        standings = standings_of(record, self._model, widenings)
        gain = gain_of(record, standings, more or self._left() or None)
        return self._priced("widen", reason, self._commands.widen(self._space, more), gain)

    def _go_on_or_stop(self) -> NextStep:
        record, gain = self._record, gain_of(self._record, self._standings, None)
        more = usual_budget(record)
        if (command := self._commands.go_on(more)) is None or self._has_tried_everything():
            unmet = " None meets the constraints." * bool(np.isinf(record.feasible_losses).all())
            return NextStep("stop", f"Every configuration has finished, or is ruled out.{unmet}")
        if unfinished := self._unfinished():
            reason, finishing = unfinished
            if finishing and (gain is None or gain.done):
                gain, command = finishing, self._commands.go_on(finishing.budget)
            return self._priced("continue", reason, command, gain)
        started = int(np.count_nonzero(record.steps[~record.further]))
        keys = set(Encoder([trial.sample for trial in record.trials[:100]]).keys)
        if gain is None:
            reason = "It cannot tell: the forecaster has failed."
            return NextStep("continue", reason, command, False, more, self._seconds(more))
        if started < max(_FEWEST_TO_TELL, min(len(keys) + 2, 2 * _FEWEST_TO_TELL)):
            tried = "1 configuration has" if started == 1 else f"{started} configurations have"
            reason = f"It cannot tell yet: only {tried} been tried."
            return self._priced("continue", reason, command, gain, sure=False)
        if not gain.done:
            return self._priced("continue", "More budget should pay.", command, gain)
        verdict = (
            "less likely than not"
            if gain.chance < LEAST_CHANCE
            else "too small to be worth its cost"
        )
        return self._priced("stop", f"A further gain is {verdict}.", None, gain)

    def _has_tried_everything(self) -> bool:
        return bool(
            self._standings and not (self._standings.idle & (self._standings.to_go > 0)).any()
        )

    def _unfinished(self) -> tuple[str, GainForecast | None] | None:
        """Why there is no winner to ship yet, and what finishing the leader alone would bring."""
        record, standings, winner = self._record, self._standings, self._record.winner
        if standings is None or (row := standings.leader) is None or not standings.to_go[row]:
            return (reason, None) if (reason := self._lacking()) else None
        index = int(standings.assessment.trials[row])
        trial, end = record.trials[index], int(standings.ends[row])
        who = "The winner" if winner and winner.trial == index else f"The leader, {trial.name},"
        reason = (
            f"{who} is unfinished, at {record.at(trial.step)} of {amount(record.progress(end))}."
        )
        repeats = len(self._settings.repeat[1]) if self._settings.repeat else 1
        steps = (int(standings.to_go[row]) + (repeats - 1) * end) * self._settings.unit
        chance, gain = float(standings.win_chances[row]), None
        if winner:
            final = standings.assessment.improvement.forecast(
                row, standings.assessment.seen.ends[row]
            )
            given_a_gain = final.quantile(chance / 2 if record.sign > 0 else 1 - chance / 2)
            gain = max(0.0, record.sign * (winner.value - given_a_gain))
        return reason, GainForecast(steps, chance, gain, done=False)

    def _lacking(self) -> str | None:
        record, winner = self._record, self._record.winner
        if winner is None:
            has_feasible = np.isfinite(record.feasible_losses).any()
            return "No configuration has a result that counts yet." if has_feasible else None
        ranking = record.scoreboard.ranking if self._settings.repeat else []
        rival = next((each for each in ranking if not each.complete), None)
        if rival and record.sign * (rival.value - winner.value) < 0:
            name = record.trials[rival.trial].name
            return f"The mean of {name} may beat the winner's, but it lacks repeats."
        return None

    def _left(self) -> float:
        """Of the budget, in `time_attr` units."""
        record, settings = self._record, self._settings
        steps = (settings.budget or 0) - record.spent
        if settings.budget_seconds and record.compute:
            steps = round(record.spent * (settings.budget_seconds / record.compute - 1))
        return max(steps, 0) * settings.unit

    def _seconds(self, budget: float) -> float | None:
        spent = self._record.spent * self._settings.unit
        return self._record.compute * budget / spent if spent and self._record.compute else None

    def _priced(
        self,
        action: Action,
        reason: str,
        command: str | None,
        gain: GainForecast | None,
        sure: bool = True,
    ) -> NextStep:
        if gain is None:
            return NextStep(action, reason, command, sure)
        record, seconds = self._record, self._seconds(gain.budget)
        cost = f"{amount(gain.budget)} {units(self._settings.time_attr)}"
        if seconds:
            cost += f" (about {compute_time(seconds, any(trial.gpus for trial in record.trials))})"
        where, aim = " in the wider space" * (action == "widen"), self._aim()
        if gain.gain and gain.chance >= _LEAST_TO_SIZE:
            # Beyond the values that were tried, the forecast is cautious.
            aim += f", by about {gain.gain:.2g}{' or more' * bool(where)}"
        odds = f"Another {cost}{where} have a chance of {percent(gain.chance)} to {aim}."
        figures = gain.budget, seconds, gain.chance, gain.gain
        return NextStep(action, f"{reason} {odds}", command, sure, *figures)

    def _aim(self) -> str:
        record, settings = self._record, self._settings
        if record.winner is None:
            has_feasible = np.isfinite(record.feasible_losses).any()
            return "find a result that counts" if has_feasible else "find a feasible trial"
        aim = f"find a better {'mean ' * bool(settings.repeat)}{settings.metric}"
        if others := " and ".join(dict(settings.objectives)):
            aim += f" for the same {others}, at a typical point of the front"
        return aim


def percent(chance: float) -> str:
    """The forecast is too rough to call anything certain."""
    return "under 1%" if chance < 0.01 else "over 95%" if chance > 0.95 else f"{chance:.0%}"
