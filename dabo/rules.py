"""From scores to verdicts: who runs next, who is stopped, and when the search is over."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dabo.assessor import PROPOSAL, REAL_MARGIN, Assessment
from dabo.decisions import Action
from dabo.limits import Limits
from dabo.timeline import ENDLESS_REPORTS
from dabo.trials import Ledger

FIRST_LOOKS = 4
"""Trials that start before any goes on: fewer give the history no scale to speak of."""
HOPELESS = 0.001
"""Below this chance to win, a trial is killed although it could wait."""
UNLIKELY = 0.05
REPORTS_BEFORE_KILL = 3
REAL_CHANCE = 0.003
"""With no budget, the chance to win that earns a new trial its first step."""
DEPTH_COST = 4.0
"""A trial near its end needs this many times more, as its jobs are that much longer."""
PATIENCE = 3
"""The chance needed doubles once this many full trials are spent; later in a pool of over 64."""
MOST_OF_POOL = 0.35
"""With no budget, only the leader runs once this share of all the pool's steps is spent."""
STOP_ONLY_RATIO = 0.35
"""A trial that cannot pause goes on while it scores this share of the best alternative."""
SWITCH_RATIO = 0.5
SWITCH_PAYOFF = 10
"""A resumed trial runs this many times as long as the switch took."""
LONGEST_KEEP = 0.4


@dataclass(frozen=True)
class Verdict:
    row: int
    action: Action
    reason: str
    on_hope: bool = False
    """It rests on the chance to win by the end, not on the policy's horizon and threshold."""


class Rules:
    """The verdicts that follow from one assessment. Changes nothing."""

    def __init__(self, ledger: Ledger, limits: Limits, assessment: Assessment, growth: float):
        self._ledger, self._limits, self._seen, self._growth = ledger, limits, assessment, growth
        self._length = assessment.timeline.length
        self._left = np.maximum(self._length - assessment.steps, 0)
        self._remaining = limits.free(ledger)
        trials = assessment.trials
        self._idle = (trials == PROPOSAL) | ledger.having("new", "paused")[trials]

    def choose(self) -> Verdict | None:
        """The best idle trial, or None if none is worth running."""
        leader = self._unfinished_leader
        worthy = self._idle & (self._left > 0) & self._has_real_chance
        # Prefer a trial that the budget could see through, should it take the lead.
        preferences = [self._left <= self._remaining]
        if np.count_nonzero(self._ledger.steps) < FIRST_LOOKS:
            preferences.append(self._seen.steps == 0)
        for preferred in preferences:
            if (worthy & preferred).any():
                worthy = worthy & preferred
        row = int(np.where(worthy, self._seen.scores, -1).argmax()) if worthy.any() else None
        if leader is not None and self._idle[leader] and (row is None or self._crowds_out(row)):
            return Verdict(leader, "resume", "it leads, and the leader is trained to its end")
        if row is None:
            return None
        action: Action = "resume" if self._seen.steps[row] else "start"
        return Verdict(row, action, f"it has the best prospects: {self._odds(row)}")

    def review(self, row: int, can_pause: bool, last_hope: float) -> Verdict:
        """What a trial does when its job has ended. `last_hope` is from before that job."""
        seen, trial = self._seen, self._ledger.trials[self._seen.trials[row]]
        choice = self.choose()
        if choice is not None and choice.row == row:
            return Verdict(row, "continue", choice.reason)
        leads = row == self._unfinished_leader
        if not leads and (verdict := self._stop(row, can_pause, choice)):
            # One bad report is not fatal: a trial that was well placed gets another.
            setback = len(trial.steps) > 1 and last_hope > 0.25
            if not setback or self._is_endless(row):
                return verdict
            if not can_pause:
                return Verdict(row, "continue", "one bad report is not enough to stop it")
        if not can_pause:
            return Verdict(row, "continue", f"it cannot be paused, and has {self._odds(row)}")
        if choice is None:
            return Verdict(row, "pause", f"it has only {self._hope(row)}", on_hope=True)
        if choice.row != self._unfinished_leader or not self._crowds_out(row):
            close = seen.scores[row] >= SWITCH_RATIO * seen.scores[choice.row]
            costly = self._limits.switch_seconds and close and self._has_real_chance[row]
            if trial.step < trial.keep_until or costly:
                return Verdict(row, "continue", f"a switch would not pay: it has {self._odds(row)}")
        return Verdict(row, "pause", f"another trial comes first: it has {self._odds(row)}")

    def hopeless(self) -> list[Verdict]:
        """Paused trials that are not worth keeping."""
        rows = np.flatnonzero(self._idle & (self._seen.steps > 0) & (self._seen.hopes < HOPELESS))
        spare = self._spare_steps
        verdicts = []
        for row in rows.tolist():
            if self._may_kill(row, REPORTS_BEFORE_KILL) and self._left[row] <= spare:
                spare -= self._left[row]
                verdicts.append(self.kill(row))
        return verdicts

    def kill(self, row: int) -> Verdict:
        if self._seen.hopes[row] >= UNLIKELY and self._pool_is_spent:
            reason = f"the search has had its share of steps, and it has {self._hope(row)}"
            return Verdict(row, "kill", reason, on_hope=True)
        return Verdict(row, "kill", f"it has only {self._hope(row)}", on_hope=True)

    def keep_until(self, row: int) -> int:
        """The step before which a trial that starts or resumes now should not be paused."""
        seen, limits = self._seen, self._limits
        if seen.seconds is None:
            return 0
        # Pausing a new trial for another costs no more than killing it, unless the clock runs.
        payoff = SWITCH_PAYOFF if seen.steps[row] else limits.seconds_left is not None
        steps = payoff * limits.switch_seconds / seen.seconds[row]
        return int(seen.steps[row] + min(steps, LONGEST_KEEP * self._length))

    def _stop(self, row: int, can_pause: bool, choice: Verdict | None) -> Verdict | None:
        seen = self._seen
        if self._left[row] > self._spare_steps:
            return None
        if can_pause:
            doomed = seen.hopes[row] < HOPELESS and self._may_kill(row, REPORTS_BEFORE_KILL)
            return self.kill(row) if doomed else None
        if not self._has_real_chance[row] or seen.hopes[row] < HOPELESS:
            return self.kill(row)
        if choice is None or not self._limits.must_spend or not self._has_many_untried:
            return None
        if seen.scores[row] >= STOP_ONLY_RATIO * seen.scores[choice.row]:
            return None
        return Verdict(row, "kill", f"it cannot be paused, and has only {self._odds(row)}")

    def _may_kill(self, row: int, reports: int) -> bool:
        index = self._seen.trials[row]
        trial = self._ledger.trials[index]
        protected = index == self._ledger.leader or trial.step < self._limits.grace_period
        return len(trial.steps) >= reports and trial.charged > 0 and not protected

    @cached_property
    def _has_real_chance(self) -> NDArray[np.bool_]:
        if self._limits.must_spend:
            return np.ones(len(self._left), dtype=bool)
        depth = 1 + (DEPTH_COST - 1) * np.sqrt(self._seen.steps / self._length)
        pool = 0 if self._limits.unproposed else len(self._ledger.trials)
        patience = PATIENCE * math.sqrt(max(1, pool / 64)) * self._length
        needed = REAL_CHANCE * depth * (1 + (self._ledger.spent / patience) ** 2)
        return (self._seen.hopes >= needed) & (not self._pool_is_spent)

    @cached_property
    def _pool_is_spent(self) -> bool:
        if self._limits.must_spend or self._limits.unproposed:
            return False
        # A handful of trials cannot be told apart for less than two full ones.
        allowance = max(MOST_OF_POOL * len(self._ledger.trials), 2) * self._length
        leader = self._unfinished_leader
        owed = self._ledger.reserved + (0 if leader is None else self._left[leader])
        return bool(self._ledger.spent + owed >= allowance)

    @cached_property
    def _unfinished_leader(self) -> int | None:
        """The leader's row, while it is owed the rest of its training."""
        ledger, seen = self._ledger, self._seen
        index = ledger.leader
        if index is None or index not in seen.trials or ledger.trials[index].status == "finished":
            return None
        row = seen.row(index)
        if self._limits.budget is not None and self._limits.budget < (self._limits.max_t or 0):
            return None
        if seen.hopes[row] < UNLIKELY:
            if self._is_endless(row):
                return None
            latest = ledger.trials[index].values[-1]
            below = seen.forecast(row, self._length).cdf(latest)
            worsening = (1 - below if ledger.sign > 0 else below) > 0.8
            if worsening and ledger.sign * latest > ledger.losses[index]:
                return None
        return row

    def _is_endless(self, row: int) -> bool:
        reports = len(self._ledger.trials[self._seen.trials[row]].steps)
        return not self._seen.timeline.known and reports >= ENDLESS_REPORTS

    def _crowds_out(self, row: int) -> bool:
        """Whether running `row` would leave too little to finish the leader."""
        leader, seen, limits = self._unfinished_leader, self._seen, self._limits
        assert leader is not None
        step = int(seen.steps[row])
        cost = max(seen.timeline.next_stop(step, self._growth), limits.grace_period) - step
        if self._remaining - cost < self._left[leader]:
            return True
        if limits.seconds_left is None or seen.seconds is None:
            return False
        needed = cost * seen.seconds[row] + 1.2 * self._left[leader] * seen.seconds[leader]
        return bool(limits.seconds_left < needed + 2 * limits.switch_seconds)

    @cached_property
    def _spare_steps(self) -> float:
        """Steps that may be killed away while leaving enough to spend the budget on."""
        if not self._limits.must_spend:
            return math.inf
        if self._limits.budget is None:
            return math.inf if self._untried else 0
        paused = self._ledger.steps[self._ledger.having("paused")]
        left = self._untried * self._length + np.maximum(self._length - paused, 0).sum()
        return float(left - self._remaining)

    @cached_property
    def _untried(self) -> float:
        return float(self._ledger.having("new").sum() + self._limits.unproposed)

    @cached_property
    def _has_many_untried(self) -> bool:
        """Whether the budget will run out before the new trials do."""
        return self._limits.budget is None or self._untried * self._length > 4 * self._remaining

    def _odds(self, row: int) -> str:
        seen = self._seen
        return _sentence(seen.chances[row], seen.threshold(seen.margin), seen.horizons[row])

    def _hope(self, row: int) -> str:
        return _sentence(self._seen.hopes[row], self._seen.threshold(REAL_MARGIN), self._length)


def _sentence(chance: float, threshold: float, step: int) -> str:
    percent = f"{100 * chance:.{0 if chance >= 0.095 else 1 if chance >= 0.001 else 3}f}%"
    article = "an" if percent.startswith(("8", "11%", "18%")) else "a"
    return f"{article} {percent} chance to beat {threshold:.5g} by step {step}"
