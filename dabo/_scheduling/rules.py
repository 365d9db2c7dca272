"""From scores to verdicts: who runs next, who is stopped, and when the search is over."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dabo._acquisition.assessment import PROPOSAL, Scores
from dabo._history.events import Trial
from dabo._history.state import State
from dabo._scheduling.budget import Limits
from dabo.decisions import Action
from dabo.policy import Policy


@dataclass(frozen=True)
class Verdict:
    row: int
    action: Action
    reason: str
    """Without figures, which the decision adds where the forecaster has them."""
    by_the_end: bool = False
    """It rests on the chance to win, not on the policy's horizon and threshold."""


class Rules:
    """The verdicts that follow from one set of scores. Changes nothing."""

    def __init__(self, state: State, limits: Limits, policy: Policy, scores: Scores) -> None:
        self.scores = scores
        self._state, self._limits, self._policy = state, limits, policy
        self._length = scores.timeline.length
        self._left = np.maximum(scores.ends - scores.steps, 0)
        self._remaining, self._leader = limits.free(state), state.leader
        self._idle = (scores.trials == PROPOSAL) | state.having("new", "paused")[scores.trials]
        searching = policy.search_share * (limits.budget or 0)
        feasible = [chance for chance, _ in scores.hardest_constraints] or np.ones(len(self._left))
        self._infeasible = np.less(feasible, policy.kill_chance) & (scores.steps > 0)
        self._has_searched = state.spent + state.reserved >= searching

    def choose(self) -> Verdict | None:
        """The best idle trial, or None if none is worth running."""
        scores, leader = self.scores, self._unfinished_leader
        worthy = self._idle & (self._left > 0) & self._clears_the_bar & ~self._infeasible
        # Prefer a trial that the budget could see through, should it take the lead.
        preferences = [self._left <= self._remaining] if self._has_searched else []
        if np.count_nonzero(self._state.steps) < self._policy.first_looks:
            preferences.append(scores.steps == 0)
        for preferred in preferences:
            if (worthy & preferred).any():
                worthy = worthy & preferred
        row = int(np.where(worthy, scores.acquisition, -1).argmax()) if worthy.any() else None
        if leader is not None and (row is None or self._crowds_out(row)):
            reason = "it leads, and the leader is trained to its end"
            # It waits for a job that is out, if only one of the two trials could be finished.
            waits = self._remaining - self._job(leader) < self._owed_to_rivals <= self._remaining
            return Verdict(leader, "resume", reason) if self._idle[leader] and not waits else None
        if row is None:
            return None
        return Verdict(row, "resume" if scores.steps[row] else "start", "it scores highest")

    def review(self, row: int, can_pause: bool, last_win_chance: float) -> Verdict:
        """What a trial does when its job has ended. `last_win_chance` is from before that job."""
        policy, trial, choice = self._policy, self._trial(row), self.choose()
        if choice is not None and choice.row == row:
            return Verdict(row, "continue", choice.reason)
        if self._infeasible[row] and row != self._unfinished_leader:
            return self.kill(row)
        if row != self._unfinished_leader and (verdict := self._stop(row, can_pause, choice)):
            fallen = self.scores.win_chances[row] < policy.setback_chance < last_win_chance
            setback = fallen and len(trial.reports) > 1
            if not setback or self._is_endless(row):
                return verdict
            if not can_pause:
                return Verdict(row, "continue", "one bad report is not enough to stop it")
        if not can_pause:
            if self._unfinished_leader not in (None, row) and self._crowds_out(row):
                return Verdict(
                    row, "kill", "it cannot be paused, and the leader needs what is left"
                )
            return Verdict(row, "continue", "it cannot be paused")
        if choice is None and row == self._unfinished_leader:
            return Verdict(row, "pause", "it leads, but a running trial may overtake it")
        if choice is None:
            reason = self._unmet(row) or "it is not worth more steps now"
            return Verdict(row, "pause", reason, by_the_end=True)
        if choice.row != self._unfinished_leader or not self._crowds_out(row):
            close = self._scores_near(row, choice, policy.switch_ratio)
            costly = self._limits.timing.switch_seconds and close and self._clears_the_bar[row]
            if trial.step < trial.keep_until or costly:
                return Verdict(row, "continue", "a switch would not pay")
        return Verdict(row, "pause", self._unmet(row) or "another trial comes first")

    def kills(self) -> list[Verdict]:
        """Paused trials that are not worth keeping."""
        spare, verdicts = self._spare_steps, []
        unlikely = self.scores.win_chances < self._policy.kill_chance
        for row in np.flatnonzero(self._idle & (self.scores.steps > 0) & unlikely).tolist():
            lost = self._infeasible[row] and row != self._unfinished_leader
            if lost or (self._may_kill(row) and self._left[row] <= spare):
                spare -= self._left[row]
                verdicts.append(self.kill(row))
        return verdicts

    def kill(self, row: int) -> Verdict:
        unlikely = self.scores.win_chances[row] < self._policy.kill_chance
        reason = "it is too unlikely to win" if unlikely else "its expected gain is too small"
        return Verdict(row, "kill", self._unmet(row) or reason, by_the_end=True)

    def keep_until(self, row: int) -> int:
        """The step before which a trial that starts or resumes now should not be paused."""
        scores, limits, policy = self.scores, self._limits, self._policy
        if scores.seconds is None:
            return 0
        # Pausing a new trial for another costs no more than killing it, unless the clock runs.
        payoff = policy.switch_payoff if scores.steps[row] else limits.on_the_clock
        steps = payoff * limits.timing.switch_seconds / scores.seconds[row]
        return int(scores.steps[row] + min(steps, policy.longest_keep * self._length))

    def _stop(self, row: int, can_pause: bool, choice: Verdict | None) -> Verdict | None:
        if self._left[row] > self._spare_steps:
            return None
        unlikely = self.scores.win_chances[row] < self._policy.kill_chance
        if can_pause:
            return self.kill(row) if unlikely and self._may_kill(row) else None
        if unlikely or not self._clears_the_bar[row]:
            return self.kill(row)
        if choice is None or not self._limits.must_spend or not self._has_many_untried:
            return None
        if self._scores_near(row, choice, self._policy.stop_only_ratio):
            return None
        reason = "it cannot be paused, and another trial scores far higher"
        return Verdict(row, "kill", self._unmet(row) or reason)

    def _unmet(self, row: int) -> str | None:
        """The constraint that a row is unlikely to meet, as a reason."""
        if not self.scores.hardest_constraints:
            return None
        chance, constraint = self.scores.hardest_constraints[row]
        known = self._trial(row).metrics.get(constraint.metric)
        if not known or chance >= self._policy.unlikely_feasible:
            return None
        return f"it is too unlikely to meet {constraint}, being at {known[-1].value:.5g}"

    def _trial(self, row: int) -> Trial:
        return self._state.trials[self.scores.trials[row]]

    def _scores_near(self, row: int, choice: Verdict, share: float) -> bool:
        return bool(self.scores.acquisition[row] >= share * self.scores.acquisition[choice.row])

    def _may_kill(self, row: int) -> bool:
        trial, leads = self._trial(row), self.scores.trials[row] == self._leader
        protected = leads or trial.step < self._limits.grace_period or not trial.charged
        return len(trial.reports) >= self._policy.reports_before_kill and not protected

    @cached_property
    def _clears_the_bar(self) -> NDArray[np.bool_]:
        """With no budget, whether each row's expected gain pays for its steps."""
        state, limits, scores = self._state, self._limits, self.scores
        if limits.must_spend:
            return np.ones(len(self._left), dtype=bool)
        samples = state.settings.get("samples") or len(state.trials) + limits.unproposed
        committed = (state.spent + state.reserved) / self._length
        pays = scores.worth >= self._policy.price(committed, samples, limits.thoroughness)
        return pays | (scores.steps > 0) & (scores.win_chances >= self._policy.contender_chance)

    @cached_property
    def _unfinished_leader(self) -> int | None:
        """The leader's row, while it is owed the rest of its training."""
        state, scores, index = self._state, self.scores, self._leader
        if index is None or index not in scores.trials or state.trials[index].fate:
            return None
        row = scores.row(index)
        unlikely = scores.win_chances[row] < self._policy.leader_chance
        return None if unlikely and (self._is_endless(row) or self._is_worsening(row)) else row

    def _is_worsening(self, row: int) -> bool:
        state, scores, latest = self._state, self.scores, self._trial(row).reports[-1].value
        past_its_best = state.sign * latest > state.losses[scores.trials[row]]
        if not past_its_best or not scores.improvement.posterior.probabilistic:
            return False
        below = scores.improvement.forecast(row, scores.ends[row]).cdf(latest)
        return (1 - below if state.sign > 0 else below) > self._policy.worsening_chance

    def _is_endless(self, row: int) -> bool:
        long = len(self._trial(row).reports) >= self._policy.endless_reports
        return long and not self.scores.timeline.known

    def _crowds_out(self, row: int) -> bool:
        """Whether running `row` would leave too little to finish whichever trial then leads."""
        leader, scores, timing = self._unfinished_leader, self.scores, self._limits.timing
        assert leader is not None
        cost, owed = self._job(row), max(self._owed(leader), self._owed_to_rivals)
        if self._has_searched and self._remaining - cost < owed:
            return True
        if timing.seconds_left is None or scores.seconds is None:
            return False
        reserve = self._policy.leader_time_reserve * self._left[leader] * scores.seconds[leader]
        needed = cost * scores.seconds[row] + reserve + 2 * timing.switch_seconds
        return bool(timing.seconds_left < needed)

    def _job(self, row: int) -> int:
        """The steps of a row's next job."""
        step = int(self.scores.steps[row])
        stop = int(self.scores.timeline.next_stop(step, self._policy.growth))
        return max(stop, self._limits.grace_period) - step

    def _owed(self, row: int) -> int:
        """The steps to a row's end that are not handed out yet."""
        return int(self.scores.ends[row] - max(self._trial(row).stop, self.scores.steps[row]))

    @cached_property
    def _owed_to_rivals(self) -> float:
        """A job that is out may bring a new leader, which will need the rest of its steps."""
        running = np.flatnonzero(self._state.having("running")[self.scores.trials]).tolist()
        return max(map(self._owed, running), default=-math.inf)

    @cached_property
    def _spare_steps(self) -> float:
        """Steps that may be killed away while leaving enough to spend the budget on."""
        if not self._limits.must_spend:
            return math.inf
        if self._limits.budget is None:
            return math.inf if self._untried else 0
        state, idle = self._state, self._state.having("new", "paused")
        left = np.maximum(state.lengths(self._length) - state.steps, 0)[idle]
        return float(left.sum() + self._limits.unproposed * self._length - self._remaining)

    @cached_property
    def _untried(self) -> float:
        to_come = self._state.settings.get("undrawn", self._limits.unproposed)
        return float(self._state.having("new").sum() + to_come)

    @cached_property
    def _has_many_untried(self) -> bool:
        """Whether the budget will run out before the new trials do."""
        surplus = self._policy.untried_surplus * self._remaining
        return self._limits.budget is None or self._untried * self._length > surplus
