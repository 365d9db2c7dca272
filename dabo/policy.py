"""The numbers that shape a decision, and DC-MFPI's horizon and threshold."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dabo._acquisition.cost import Floats
from dabo.errors import DaboError


@dataclass(frozen=True)
class Policy:
    """The horizon is `b_max * exp(-alpha * (|d_cfg| - easy))` further steps, at most `b_max`.

    The threshold lies `10 ** (log_margin + margin_slope * |d_task|)` spreads beyond the best value.
    A trial scores its chance to pass that by the horizon, over the steps that this should cost.
    A trial's *chance to win* is its chance to pass the best by `least_gain` before it ends.
    Vary a policy with `dataclasses.replace(POLICIES["default"], ...)`.
    """

    alpha: float
    log_margin: float
    margin_slope: float
    easy: float = 0.0
    shortest_share: float = 1.0
    """Each decision scales the horizons by a uniform draw from here to 1."""
    margin_jitter: float = 0.0
    """Each decision moves the margin by up to this many decades either way."""
    margin_decay: float = 0.0
    """Decades by which the margin shrinks over the search, as the large gains run out."""
    growth: float = 0.3
    """A job runs for one grid point, plus this share of the points so far."""
    thrift: float = 0.0
    """A chance is divided by the steps that going after it should cost, to this power."""
    greedy_share: float = 0.25
    """Decisions that ignore cost."""
    least_chance: float = 0.0
    """A margin that no trial has this chance to pass is narrowed: so far out, ranks are noise."""
    effort: float = 0.0
    """The margin widens for as long as passing it should cost no more full trials than this..."""
    effort_share: float = 1.0
    """...nor more than this share of what is left to spend."""
    narrowing: tuple[float, ...] = (1, 0.3, 0.05)
    """The shares of its margin that a decision may settle for, widest first."""
    typical_search: float = 6
    """With no budget, a search counts as half done after this many full trials."""
    warm_start_allowance: float = 0.5
    """Spreads by which a trial may trail a warm start's best, and still count as a gain."""
    search_share: float = 0.3
    """Of the budget, what goes to the search before any is held back to finish the leader."""
    first_looks: int = 4
    """Trials that start before any goes on: fewer give the history no scale."""

    # Stopping
    least_gain: float = 0.004
    """A gain of fewer spreads than this is not worth more compute."""
    kill_chance: float = 0.001
    """Below this chance to win, a trial is killed although it could wait."""
    reports_before_kill: int = 3
    """A trial that could wait is not killed with fewer reports."""
    setback_chance: float = 0.25
    """A trial whose chance to win has just fallen below this survives that one bad report."""
    stop_only_ratio: float = 0.7
    """A trial that cannot pause goes on while it scores this share of the best alternative."""
    untried_surplus: float = 4
    """That rule applies while the untried trials could use up the budget this many times."""
    leader_chance: float = 0.05
    """Below this chance to improve, a leader that is past its best may be left unfinished..."""
    worsening_chance: float = 0.8
    """...if it is this likely to end worse than it is now."""

    # The middle of the space, a baseline, and constraints
    centre_draws: int = 1
    """With no forecast, the most central of this many starts; then of a half, a third, ..."""
    centre_pull: float = 0
    """An untried configuration's score grows by e to this for each deviation that it is nearer
    the middle than the others, while the leader is central too..."""
    centre_trials: float = 8
    """...which has halved once this many trials have started."""
    baseline_pull: float = 2
    """An untried configuration beside the baseline scores up to e to this power times more..."""
    baseline_trials: int = 40
    """...which fades to nothing over this many trials, and sooner if they beat it."""
    fixed_noise: float = 0.25
    """A metric is fixed if it varies within a trial by under this share of its spread over them."""
    late_move_chance: float = 0.02
    """Until a trial has finished, a metric that has never moved has this chance to move later."""
    unlikely_feasible: float = 0.05
    """Below this chance to meet a constraint, that is given as the reason for a stop."""

    # A plateau at the best value, such as a classifier's chance level
    tie_width: float = 0.03
    """A trial whose best is within this many spreads of the value to beat ties with it."""
    plateau_ties: int = 4
    """More ties than this may be a plateau, and twice as many are taken for one."""
    plateau_push: float = 0
    """There, an untried configuration amid ties scores e to this power times less..."""
    plateau_reach: float = 0.15
    """...by a kernel whose width is this share of the median squared distance to a trial."""
    plateau_greed: float = 0
    """Further decisions that ignore cost there: what beats a plateau first lingers behind it."""

    # With no budget
    least_worth: float = 0.02
    """A full trial's steps must be expected to gain this share of a typical trial's regret."""
    patience: float = 0.3
    """That price doubles once this many full trials times the root of the samples are spent..."""
    most_samples: int = 256
    """...of which no more than this many count."""
    contender_chance: float = 0.25
    """A started trial with this chance to win goes on, however small its gain."""

    # Switching and time
    switch_ratio: float = 0.5
    """Where a switch costs time, a trial goes on while it scores this share of the best."""
    switch_payoff: float = 10
    """A resumed trial runs this many times as long as the switch took..."""
    longest_keep: float = 0.4
    """...but for no more than this share of a full trial."""
    leader_time_reserve: float = 1.2
    """Under a time budget, this multiple of the leader's remaining time is held back."""
    step_time_ridge: float = 0.1
    """The penalty of the regression that predicts an untried configuration's step time."""
    checkpoints_per_trial: float = 3
    """A decision waits for the next checkpoint only if a trial has at least this many."""
    unproven_reports: int = 3
    """Until a function has shown that it loads, it is paused only within this many reports..."""
    unproven_share: float = 0.25
    """...or within this share of a full trial."""

    # Trials of unknown length, and failures
    shortest_guess: int = 16
    """With no `max_t`, a full trial is taken to have at least this many reports."""
    ends_to_trust: int = 4
    """A shorter one sets the length only once another ends there, or this many have ended."""
    endless_reports: int = 1000
    """With no `max_t`, a trial this long is taken to have no end of its own."""
    wait_ratio: float = 2
    """A trial may lack a finite value this many times as long as any other did..."""
    wait_share: float = 0.25
    """...or, while no trial has had one, for at least this share of a full trial."""
    most_failures: int = 3
    """Jobs given back in a row that kill a trial."""
    most_diverged: int = 200
    """With no budget and no finite value, this many diverged trials end the search."""
    most_unreported: int = 30
    """With endless samples, this many trials in a row that end with no report end the search."""

    # What one decision looks at
    context: int = 144
    """The most curves that one forecast reads, so that its cost levels off."""
    shortlist: int = 24
    """The best untried configurations, which are scored again at the next decision."""
    sampled: int = 64
    """Untried trials drawn at random."""
    nearby: int = 16
    """Untried trials nearest to one of the `parents`."""
    parents: int = 6
    """The best trials, around which the search looks."""
    proposed: int = 64
    """New proposals: half are variations on the `parents`, and half are random."""
    log_least_variation: float = -1.4
    log_most_variation: float = -0.5
    """A variation's size, as a share of each range, is 10 to a power between these two."""
    survey: int = 20
    """Up to this many trials, a proposal lies as far from them as a typical random one does..."""
    gap_decay: float = 1.5
    """...and then that gap shrinks with their number to this power."""
    gap_trials: int = 256
    """The latest trials, from which the gap is kept."""

    # Unstarted samples kept on hand
    largest_pool: int = 2000
    """Of a finite number of samples."""
    endless_pool: tuple[int, int] = (256, 1000)
    """The fewest and the most of endless samples..."""
    samples_per_start: int = 12
    """...between which there are this many for each trial that has started."""
    first_suggestions: int = 4
    """From a searcher that learns. Each trial that ends adds one."""
    drawn_when_stalled: int = 8
    """Drawn at a time when none of those on hand is worth starting."""

    def horizons(
        self, length: ArrayLike, config_difficulty: Floats, rng: np.random.Generator
    ) -> NDArray[np.int64]:
        share = np.exp(-self.alpha * np.maximum(config_difficulty - self.easy, 0))
        share = share * rng.uniform(self.shortest_share, 1)
        return np.maximum(1, np.floor(np.multiply(length, share))).astype(np.int64)

    def margin(self, task_difficulty: float, progress: float, rng: np.random.Generator) -> float:
        exponent = self.log_margin + self.margin_slope * task_difficulty
        exponent += self.margin_jitter * rng.uniform(-1, 1) - self.margin_decay * progress
        return float(10**exponent)

    def widest_in_reach(self, chances: Floats) -> int:
        """The index into `narrowing` to decide by, from the `chances` [trials, margins]."""
        in_reach = chances.max(0, initial=0) >= self.least_chance
        return int(in_reach.argmax()) if in_reach.any() else len(self.narrowing) - 1

    def choose_margin(self, margins: Floats, chances: Floats, costs: Floats, left: float) -> int:
        """The adaptive margin, or a wider one that the `effort` affords.

        `margins` starts with one for each of `narrowing`. `costs` and `left` are in full trials.
        Early on every trial will pass the best so far, and only a wider margin tells them apart.
        """
        adaptive = self.widest_in_reach(chances[:, : len(self.narrowing)])
        effort = min(self.effort, max(self.effort_share * left, 1))
        affordable = (effort * chances >= costs).any(0) & (margins > margins[adaptive])
        return int(np.where(affordable, margins, 0).argmax()) if affordable.any() else adaptive

    def plateau(self, ties: int) -> float:
        """From 0 to 1: how far so many ties with the best are taken for a plateau."""
        return min(max(ties / self.plateau_ties - 1, 0), 1)

    def scores(
        self, chances: Floats, costs: Floats, rng: np.random.Generator, ties: int = 0
    ) -> Floats:
        """What a decision maximises."""
        greedy = rng.random() < self.greedy_share + self.plateau_greed * self.plateau(ties)
        return chances / costs ** (0.0 if greedy else self.thrift)

    def price(self, spent: float, samples: float, thoroughness: float) -> float:
        """With no budget, the `least_worth` after `spent` full trials."""
        patience = self.patience * math.sqrt(thoroughness * min(samples, self.most_samples))
        return self.least_worth / thoroughness * (1 + (spent / patience) ** 2)


POLICIES = {
    "default": Policy(
        alpha=0.33,
        easy=6,
        log_margin=-0.9,
        margin_slope=0.1,
        growth=0.5,
        margin_decay=1.2,
        thrift=1,
        greedy_share=0,
        effort=5,
        least_chance=0.01,
        stop_only_ratio=0.3,
        centre_draws=64,
        centre_pull=0.6,
        plateau_push=6,
        plateau_greed=0.25,
    ),
    "paper": Policy(alpha=1 / 32, log_margin=-1, margin_slope=-1 / 4),
    "mfpi-random": Policy(
        alpha=0, log_margin=-2.5, margin_slope=0, shortest_share=0, margin_jitter=1.5
    ),
}


def policy_named(policy: str | Policy) -> Policy:
    if isinstance(policy, Policy):
        return policy
    if not isinstance(policy, str) or policy not in POLICIES:
        raise DaboError(f"policy must be one of {', '.join(map(repr, POLICIES))}, got {policy!r}")
    return POLICIES[policy]
