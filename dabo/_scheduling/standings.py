"""How the assessed trials stand: the rule's scores, with this search's costs and limits."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from dabo._acquisition.assessment import PROPOSAL, Assessment
from dabo._acquisition.price import Prospects
from dabo._acquisition.rule import Choices, acquire, highest
from dabo._history.state import State
from dabo._scheduling.allowance import allowance, exempt_steps
from dabo._scheduling.budget import TIME_RESERVE, Budget
from dabo._scheduling.pricing import Pricing
from dabo.policy import Floats, Policy

_LEADER_CHANCE, _WORSENING_CHANCE = 0.05, 0.8
"""A leader past its best is left unfinished if it is this unlikely to win, and likely to worsen."""
_SURPLUS = 4
"""Trials are to spare while the untried ones could use up what is left this many times."""
_FAVOURITE_CHANCE = 0.5
"""Where only a finished trial can win, one that is this likely to leads before it is ahead."""
_OPTIMISM = 8
"""With no budget, a row is run while a gain from it should cost under this times what is left."""
_OVERRUN = 3
"""However well it pays, a search with no budget ends at this multiple of its allowance."""


class Standings:
    """Arrays have a row for each of `assessment.trials`. It changes nothing."""

    def __init__(
        self,
        state: State,
        policy: Policy,
        budget: Budget,
        assessment: Assessment,
        unproposed: float,
    ) -> None:
        self._state, self._policy, self._budget = state, policy, budget
        self.assessment, self._unproposed = assessment, unproposed
        trials, improvement, settings = assessment.trials, assessment.improvement, state.settings
        self._length = length = assessment.timeline.length
        self._typical = assessment.typical_length
        proposed = trials == PROPOSAL
        self.steps = steps = np.where(proposed, 0, state.steps[trials])
        self.ends = np.rint(assessment.seen.ends * length).astype(np.int64)
        self.to_go = np.maximum(self.ends - steps, 0)
        self._stops = assessment.timeline.next_stop(steps, policy.growth)
        self._running = ~proposed & state.having("running")[trials]
        self.idle = proposed | state.having("new", "paused")[trials]

        self._pricing = Pricing(state, assessment, [state.trials[i] for i in trials[steps > 0]])
        self._rates, self._free = self._rates_and_free()
        self._left, prices = self._left_to_spend(), self._pricing.prices
        self._choices = Choices(
            steps / length, self._stops / length, assessment.seen.ends, self.idle | self._running,
            np.array(self._left), assessment.weights, length / self._typical, length,
            state.ends_only, may_overrun=not budget.must_spend and settings.seconds_left is None,
        )  # fmt: skip
        priced = replace(self._choices, prices=prices * self._choices.prices)
        self.acquisition = acquire(policy, improvement, priced, state.rng())

        self.win_chances = improvement.win_chances(policy.least_gain)
        self._has_result = bool(len(state.scoreboard.incumbents.losses))
        # Until some result counts, the value to beat is only a guess, and no ground for a kill.
        self.hopeless = (self.win_chances < policy.kill_chance) & self._has_result
        self.hardest_constraints = improvement.hardest_constraints()
        feasible = [chance for chance, _ in self.hardest_constraints] or np.ones(len(trials))
        self.infeasible = np.less(feasible, policy.kill_chance) & (steps > 0)
        self._too_few = bool(np.count_nonzero(state.steps) < policy.first_trials)
        # The allowance is in steps, as ASHA would spend them: a slow winner is still wanted.
        affordable = self.acquisition.gain_efforts / prices <= _OPTIMISM * self._left
        affordable |= (steps > 0) & (self.win_chances >= policy.contender_chance)
        self.pays = budget.must_spend | (self._too_few & (steps == 0)) | affordable
        """With no budget, whether a gain from a row is within reach of what is left, or cheap."""
        if not budget.must_spend and self._may_overrun:
            self.pays |= self.prospects.pay(settings.thoroughness)
        self._has_searched = budget.committed_share >= policy.search_share
        self.leader = self._unfinished_leader()
        """The leader's row, while it is owed the rest of its training."""

    @cached_property
    def prospects(self) -> Prospects:
        return Prospects.of(self._policy, self.assessment.improvement, self._choices)

    @property
    def _may_overrun(self) -> bool:
        probabilistic = self.assessment.improvement.posterior.probabilistic
        return probabilistic and self._allowance_left(_OVERRUN) > 0

    def steps_for_a_gain(self, row: int) -> float:
        """What trying a row should cost, over its chance to win."""
        cost, chance = self.prospects.costs[row, 0], self.prospects.chances[row, 0]
        return float(cost * self._typical / chance) if chance else math.inf

    def best(self, holder: int | None, can_pause: bool) -> int | None:
        """The idle row that scores highest, if any is worth running. `holder` is on the worker."""
        eligible = self.idle & (self.to_go > 0) & self.pays & ~self.infeasible
        # Prefer a trial that the budget could see through, should it take the lead.
        preferences = [self._can_finish] * self._has_searched
        preferences += [self.steps == 0] * (self._too_few and can_pause)
        surcharges = np.full(len(eligible), self._switch_cost())
        if holder is not None:
            surcharges += (
                (not can_pause) * self._policy.stop_cost * self.steps[holder] / self._typical
            )
            surcharges[holder] = 0
        scores = self.acquisition.scores(surcharges)
        if holder is not None and not can_pause:
            scores[holder] *= self._policy.stop_ratio
        return highest(scores, eligible, preferences)

    def crowds_out_leader(self, row: int) -> bool:
        """Whether running `row` would leave too little to finish whichever trial then leads."""
        if (leader := self.leader) is None:
            return False
        settings, job = self._state.settings, self._job(row)
        after = self._free - job * self._rates[row]
        owed = max(self._owed_to(leader), self._owed_to_rivals())
        table = self._state.scoreboard.configurations
        further = (table.count - 1) * int(self.ends[leader]) * (not table.complete.any())
        needed = owed + further * self._rates[leader]
        if not self._has_result and after < needed and (further or needed <= self._free):
            return True
        if self._has_searched and after < owed:
            return True
        if settings.seconds_left is None or (seconds := self._pricing.clock_seconds) is None:
            return False
        reserve = (
            TIME_RESERVE * (self.to_go[leader] + further) * seconds[leader]
            + 2 * settings.switch_seconds
        )
        return bool(settings.seconds_left < job * seconds[row] + reserve)

    def leads_the_living(self, row: int) -> bool:
        """Whether it leads but for trials that have not reported in its time, and may be dead."""
        born = self._state.trials[self.assessment.trials[row]].reports_before
        return self._state.must_finish and self._likeliest_to_finish_best(born) == row

    def leader_may_run(self) -> bool:
        """It waits for a job that is out, if only one of the two trials could be finished."""
        if self.leader is None or not self.idle[self.leader]:
            return False
        job = self._job(self.leader) * self._rates[self.leader]
        return not self._free - job < self._owed_to_rivals() <= self._free

    def spare_steps(self) -> float:
        """Steps that may be killed away while leaving enough to spend the budget on."""
        state = self._state
        if not self._budget.must_spend:
            return math.inf
        if not state.settings.has_budget:
            return math.inf if self._untried() else 0
        to_go = np.maximum(state.lengths(self._length) - state.steps, 0)
        work = to_go[state.having("new", "paused")].sum() + self._unproposed * self._typical
        return float(work - self._free / np.median(self._rates))

    def has_trials_to_spare(self) -> bool:
        """Whether what is left to spend will run out well before the untried trials do."""
        return math.isinf(self._left) or self._untried() > _SURPLUS * self._left

    def _untried(self) -> float:
        undrawn = self._state.settings.undrawn
        return float(self._state.having("new").sum() + (undrawn or self._unproposed))

    @property
    def _can_finish(self) -> np.ndarray:
        return self.to_go * self._rates <= self._free

    def _rates_and_free(self) -> tuple[Floats, float]:
        """What to set aside for a step of each row, and what is free, in the budget's unit."""
        if self._state.settings.budget_seconds is None or self._pricing.compute is None:
            return np.ones(len(self.steps)), self._budget.free
        return TIME_RESERVE * self._pricing.compute, self._budget.free_compute

    def _allowance_left(self, times: float = 1) -> float:
        """In typical trials, of so many `times` the allowance."""
        whole = allowance(self._state, self._policy, self._typical, self._unproposed)
        counted = self._budget.committed - exempt_steps(self._state, whole)
        return (times * whole - counted) / self._typical

    def _left_to_spend(self) -> float:
        """In typical trials."""
        state, settings, steps = self._state, self._state.settings, math.inf
        if settings.budget is not None:
            steps = settings.budget - state.spent
        elif settings.budget_seconds is not None and self._pricing.compute is not None:
            steps = (settings.budget_seconds - state.compute) / np.median(self._pricing.compute)
        if settings.seconds_left is not None and self._pricing.clock_seconds is not None:
            steps = min(steps, settings.seconds_left / np.median(self._pricing.clock_seconds))
        left = float(steps / self._typical)
        return left if self._budget.must_spend else min(left, self._allowance_left())

    def _switch_cost(self) -> float:
        settings, pricing = self._state.settings, self._pricing
        if not settings.switch_seconds or pricing.seconds is None:
            return 0.0
        seconds = pricing.seconds if settings.seconds_left is None else pricing.clock_seconds
        assert seconds is not None
        cost = round(settings.switch_seconds / float(np.median(seconds))) / self._typical
        return min(cost, self._policy.longest_switch) if settings.seconds_left is None else cost

    def _unfinished_leader(self) -> int | None:
        state, improvement = self._state, self.assessment.improvement
        if state.must_finish:
            return self._likeliest_to_finish_best()
        if (index := state.leader) is None or state.trials[index].fate:
            return None
        row, latest = self.assessment.row(index), state.trials[index].reports[-1].value
        assert row is not None
        fading = (
            state.sign * latest > state.losses[index] and self.win_chances[row] < _LEADER_CHANCE
        )
        if not fading or not improvement.posterior.probabilistic:
            return row
        below = improvement.forecast(row, self.assessment.seen.ends[row]).cdf(latest)
        return None if (1 - below if state.sign > 0 else below) > _WORSENING_CHANCE else row

    def _likeliest_to_finish_best(self, heard_since: int = 0) -> int | None:
        """An unfinished trial's values may rise or fall yet, so its forecast has the last word."""
        state, trials, chances = self._state, self.assessment.trials, self.win_chances
        prospects = state.prospects[trials]
        alive = (self.idle | self._running) & (self.steps > 0) & ~state.further[trials]
        alive &= np.isfinite(prospects)
        for row in np.flatnonzero(alive & self._running):
            alive[row] = state.trials[trials[row]].told[-1] >= heard_since
        if self._has_result:
            ahead = prospects < state.scoreboard.incumbents.losses[0]
            if state.ends_only and self.assessment.improvement.posterior.probabilistic:
                ahead &= chances >= _LEADER_CHANCE
            alive &= ahead | ((chances >= _FAVOURITE_CHANCE) & (not state.settings.objectives))
        return highest(chances, alive, [self._running | self._can_finish])

    def _job(self, row: int) -> int:
        return int(max(self._stops[row], self._state.settings.grace_period or 0) - self.steps[row])

    def _owed_to(self, row: int) -> float:
        """The budget for the steps to a row's end that are not handed out yet."""
        stop = self._state.trials[self.assessment.trials[row]].stop
        return float(self._rates[row] * (self.ends[row] - max(stop, self.steps[row])))

    def _owed_to_rivals(self) -> float:
        """A job that is out may bring a new leader, which will need the rest of its steps."""
        return max(map(self._owed_to, np.flatnonzero(self._running).tolist()), default=-math.inf)
