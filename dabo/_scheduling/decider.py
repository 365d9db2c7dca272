"""The one place where a search's next moves are decided. It logs nothing."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dabo._acquisition.assessment import PROPOSAL, Assessor
from dabo._acquisition.candidates import Candidates
from dabo._acquisition.prior import blind_choice
from dabo._history.events import Config
from dabo._history.state import State
from dabo._history.timeline import timeline_of
from dabo._scheduling.budget import Budget, has_reached_goal
from dabo._scheduling.endings import REPORTS_BEFORE_KILL, futility
from dabo._scheduling.obligations import first_owed, owed_to, steps_to_a_result
from dabo._scheduling.racing import Repeat, due_repeat
from dabo._scheduling.reasons import too_costly, unmet_constraint, with_figures
from dabo._scheduling.standings import Standings
from dabo.decisions import Action, Decision
from dabo.policy import Policy

_MOST_DIVERGED = 200
"""With no budget and no finite value, this many diverged trials end the search."""
_HIGHEST, _LEADS = "it scores highest", "it leads, and the leader is trained to its end"


class Move(NamedTuple):
    decision: Decision
    config: Config | None = None
    """What to make a trial of, where the decision's trial is PROPOSAL."""
    repeat: Repeat | None = None


class Decider:
    """For one moment of a search."""

    def __init__(
        self, state: State, policy: Policy, candidates: Candidates, assessor: Assessor
    ) -> None:
        self._state, self._policy, self._budget = state, policy, Budget(state)
        self._candidates, self._assessor = candidates, assessor

    def decide(self, holder: int | None = None, can_pause: bool = True) -> list[Move]:
        """What a worker does next: with the trial whose job on it has ended, or with none.

        For a free worker that is any kills that are due, then the next job if there is one.
        """
        if (moves := self._without_forecast(holder, can_pause)) is not None:
            return moves
        assessment, unproposed = self._assessor.assess(holder), self._candidates.unproposed
        standings = Standings(self._state, self._policy, self._budget, assessment, unproposed)
        held = None if holder is None else assessment.row(holder)
        row, reason = standings.best(held, can_pause), _HIGHEST
        if row is None or standings.crowds_out_leader(row):
            row, reason = standings.leader if standings.leader_may_run() else None, _LEADS
        if held is not None and row != held:
            return [self._step_aside(standings, held, can_pause, has_rival=row is not None)]
        if row is None and (repeat := self._repeat(searching=False)):
            return [self._start(repeat)]
        if row is None:
            return [] if self._state.having("running").any() else self._wind_up(standings)
        if held is not None:
            return [self._explained(standings, row, "continue", reason)]
        job = self._explained(standings, row, "resume" if standings.steps[row] else "start", reason)
        return [*self._kills(standings, row), job]

    def _without_forecast(self, holder: int | None, can_pause: bool) -> list[Move] | None:
        state, budget = self._state, self._budget
        if holder is None:
            if budget.unassigned <= 0:
                return []
            if owed := first_owed(state, budget):
                action: Action = "resume" if state.trials[owed[0]].reports else "start"
                return [self._plain(owed[0], action, owed[1])]
            if futility(state):
                return []
            if repeat := self._repeat(searching=True):
                return [self._start(repeat)]
            return None if state.has_value else self._blind_start()
        if budget.free <= 0:
            but = ", but for trials that must get one report" if len(budget.promised) else ""
            why = "the goal is reached" if has_reached_goal(state) else f"the budget is spent{but}"
            return [self._plain(holder, "pause" if can_pause else "kill", why)]
        if reason := owed_to(state, holder):
            return [self._plain(holder, "continue", reason)]
        if len(budget.promised) and can_pause:
            return [self._plain(holder, "pause", "other trials must get one report first")]
        if (repeat := self._repeat(searching=True)) and (can_pause or repeat.urgent):
            reason = "a repeat of another configuration comes first"
            return [self._plain(holder, "pause" if can_pause else "kill", reason)]
        return None

    def _repeat(self, *, searching: bool) -> Repeat | None:
        return due_repeat(self._state, self._budget, searching)

    def _start(self, repeat: Repeat) -> Move:
        decision = self._plain(PROPOSAL, "start", repeat.reason).decision
        whole = replace(decision, stop=self._state.trials[repeat.first].step)
        return Move(whole, repeat=repeat)

    def _blind_start(self) -> list[Move]:
        state, rng = self._state, self._state.rng()
        first_job = self._plain(PROPOSAL, "start", "").decision.stop or 0
        if 0 <= self._budget.unassigned - steps_to_a_result(state) < first_job:
            return []  # one more trial, and none could be finished
        reason = "there is no finite value to forecast from yet"
        new = np.flatnonzero(state.having("new"))
        started = len(state.trials) - len(new)
        futile = state.having("diverged").sum() >= _MOST_DIVERGED and not self._budget.must_spend
        rows, (configs, proposed) = self._candidates.rows(), self._candidates.propose(rng)
        encoded = np.concatenate([rows[new], proposed[: 0 if futile else None]])
        if not len(encoded):
            return []
        earlier = self._candidates.earlier
        hints = earlier.hints(encoded) if earlier else np.zeros((0, len(encoded)), np.float32)
        if (row := blind_choice(encoded, started, self._policy, rng, hints)) < len(new):
            return [self._plain(int(new[row]), "start", reason)]
        return [self._plain(PROPOSAL, "start", reason)._replace(config=configs[row - len(new)])]

    def _step_aside(self, standings: Standings, row: int, can_pause: bool, has_rival: bool) -> Move:
        """The verdict on a trial that holds a worker, and is not the one to run."""
        last_hope = not can_pause and standings.leads_the_living(row)
        if row == standings.leader or (last_hope and not standings.crowds_out_leader(row)):
            reason = "another trial comes first" if has_rival else "a running trial may overtake it"
            if can_pause:
                return self._explained(standings, row, "pause", reason)
            return self._explained(standings, row, "continue", _LEADS)
        spare = standings.spare_steps()
        if self._is_lost(standings, row, spare):
            return self._kill(standings, row)
        if can_pause:
            reason = "another trial comes first" if has_rival else "it is not worth more steps now"
            return self._explained(standings, row, "pause", reason, by_the_end=not has_rival)
        if standings.crowds_out_leader(row):
            reason = "it cannot be paused, and the leader needs what is left"
            return self._explained(standings, row, "kill", reason)
        if standings.to_go[row] <= spare:
            if standings.hopeless[row] or not standings.pays[row]:
                return self._kill(standings, row)
            if has_rival and standings.has_trials_to_spare():
                reason = "it cannot be paused, and another trial scores far higher"
                return self._explained(standings, row, "kill", reason)
        return self._explained(standings, row, "continue", "it cannot be paused")

    def _is_lost(self, standings: Standings, row: int, spare: float) -> bool:
        """Whether a started trial is not worth keeping, even paused."""
        state, index = self._state, standings.assessment.trials[row]
        trial = state.trials[index]
        if standings.infeasible[row]:
            return row != standings.leader
        young = len(trial.reports) < REPORTS_BEFORE_KILL or not trial.charged
        needed = index == state.leader or standings.to_go[row] > spare
        return bool(standings.hopeless[row]) and not (young or needed)

    def _kills(self, standings: Standings, chosen: int) -> list[Move]:
        spare, moves = standings.spare_steps(), []
        suspects = standings.idle & (standings.steps > 0) & standings.hopeless
        for row in np.flatnonzero(suspects).tolist():
            if row != chosen and self._is_lost(standings, row, spare):
                spare -= standings.to_go[row]
                moves.append(self._kill(standings, row))
        return moves

    def _wind_up(self, standings: Standings) -> list[Move]:
        """The search is over: every paused trial gets its reason."""
        unscored = "the search ended, and its chance to win was not among the highest"
        return [
            self._plain(trial, "kill", unscored)
            if (row := standings.assessment.row(trial)) is None
            else self._kill(standings, row)
            for trial in np.flatnonzero(self._state.having("paused")).tolist()
        ]

    def _kill(self, standings: Standings, row: int) -> Move:
        unlikely = standings.hopeless[row]
        reason = (
            "it is too unlikely to win" if unlikely else too_costly(self._state, standings, row)
        )
        return self._explained(standings, row, "kill", reason, by_the_end=True)

    def _explained(
        self, standings: Standings, row: int, action: Action, reason: str, by_the_end: bool = False
    ) -> Move:
        state, assessment = self._state, standings.assessment
        if action in ("pause", "kill"):
            reason = unmet_constraint(state, standings, row) or reason
        decision = self._plain(int(assessment.trials[row]), action, reason).decision
        decision = with_figures(decision, state, standings, row, by_the_end)
        return Move(decision, assessment.seen.configs[row])

    def _plain(self, trial: int, action: Action, reason: str) -> Move:
        state, settings = self._state, self._state.settings
        step = 0 if trial == PROPOSAL else state.trials[trial].step
        decision = Decision(trial, action, reason, step, state.spent)
        if action in ("pause", "kill"):
            return Move(decision)
        usual = int(timeline_of(state).next_stop(step, self._policy.growth))
        if trial == settings.baseline:  # other workers must not spend its steps
            usual = settings.max_t or usual
        room = self._budget.steps_for(state.trials[trial]) if step else self._budget.unassigned
        stop = min(max(usual, settings.grace_period or 0), step + max(room, 1))
        return Move(replace(decision, stop=int(stop)))
