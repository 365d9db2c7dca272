"""The decision rules: DABO's own, the paper's and ifBO's, with the numbers that shape them.

Arrays may have leading batch dimensions, one for each of several searches.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from dabo.errors import DaboError

Floats = NDArray[np.float64]

_MARGINS = 42
_WIDEST_MARGIN = 200
"""So many margins, up to this many spreads, lie about one bin of the forecaster apart."""
_TYPICAL_TASK = 5.5
_MOST_EFFORT_FOR_ENDS = 3
"""Where only a trial's end counts, a long shot that fails leaves nothing to show."""


@dataclass(frozen=True)
class Policy:
    """Aim at the furthest threshold within the `effort`, and run the trial with the most
    probability of passing it for each step that trying should cost.

    Efforts and costs are in typical trials. Gains are in spreads of the values seen so far.
    Vary a policy with `dataclasses.replace(POLICIES["default"], ...)`.
    """

    effort: float = 8
    """What passing the threshold may cost: some trial's cost over its probability is within it."""
    effort_slope: float = 0.15
    """The effort grows by e to this for each unit by which the task is harder than is typical."""
    band: int = 6
    """A score's probability is the mean over that threshold and so many nearer ones."""
    least_gain: float = 0.004
    """The nearest threshold. A trial's *chance to win* is its probability of passing this one."""
    alpha: float = 0.33
    """The horizon shrinks by e to this for each unit of a configuration's difficulty..."""
    easy: float = 6
    """...above this, on a scale from 1 to 8."""
    growth: float = 0.5
    """A job runs for one grid point, plus this share of the points so far."""
    patience: float = 0.81
    """With no budget, a search may spend this share of ASHA's steps on as many samples."""

    # The prior over configurations
    centre_pull: float = 0.3
    """An untried configuration's log weight for each deviation that it is nearer the middle."""
    baseline_pull: float = 1
    """The same for the baseline."""
    prior_trials: float = 8
    """Both have halved once this many trials have started."""

    # Costs beside the steps
    stop_cost: float = 0.5
    """A stop that is final costs this share of the steps that the trial has had..."""
    stop_ratio: float = 2
    """...and is made only for a rival that then scores this many times as high."""
    longest_switch: float = 0.1
    """Unless time is the budget, a switch counts for no more than this share of a full trial."""

    # What a trial is owed
    first_trials: int = 4
    """So many start before any goes on."""
    search_share: float = 0.3
    """Of the budget, what goes to the search before any is held back to finish the leader."""
    contender_chance: float = 0.25
    """With no budget, a started trial with this chance to win goes on, whatever it costs."""
    kill_chance: float = 0.001
    """Below this chance to win, a trial is killed although it could wait."""

    waits: ClassVar[bool] = True
    """Whether a trial may look past its horizon, to its end, where that scores higher."""

    def horizons(self, config_difficulty: Floats, rng: Generator) -> Floats:
        """[..., rows]: how far each trial may look ahead, as a share of its length."""
        return np.exp(-self.alpha * np.maximum(config_difficulty - self.easy, 0))

    def margins(self, task_difficulty: Floats, rng: Generator) -> Floats:
        """[..., thresholds]: by how much each lies beyond the best value. `least_gain` is first."""
        margins = np.geomspace(self.least_gain or 1e-4, _WIDEST_MARGIN, _MARGINS)
        return np.tile(margins, (*task_difficulty.shape, 1))

    def efforts(self, task_difficulty: Floats, left: Floats, ends_only: bool) -> Floats:
        """[...]: no more than is `left` to spend, and at least one typical trial."""
        typical = min(self.effort, _MOST_EFFORT_FOR_ENDS) if ends_only else self.effort
        effort = typical * np.exp(self.effort_slope * (task_difficulty - _TYPICAL_TASK))
        return np.maximum(np.minimum(effort, left), 1)

    def threshold(self, affordable: NDArray[np.bool_]) -> NDArray[np.int64]:
        """[...]: the index of the furthest of the `affordable` [..., thresholds], or else 0."""
        return (affordable * np.arange(affordable.shape[-1])).argmax(-1)

    def scores(self, chances: Floats, costs: Floats) -> Floats:
        return chances / costs


@dataclass(frozen=True)
class PaperPolicy(Policy):
    """DC-MFPI as published: the likeliest trial runs, whatever it costs.

    The threshold lies `10 ** (log_margin + margin_slope * |d_task|)` spreads beyond the best value.
    """

    alpha: float = 1 / 32
    easy: float = 0
    band: int = 0
    growth: float = 0.3
    centre_pull: float = 0
    log_margin: float = -1
    margin_slope: float = -1 / 4
    waits: ClassVar[bool] = False

    def margins(self, task_difficulty: Floats, rng: Generator) -> Floats:
        margin = 10 ** self.exponent(task_difficulty, rng)
        return np.stack([np.full_like(margin, self.least_gain), margin], -1)

    def exponent(self, task_difficulty: Floats, rng: Generator) -> Floats:
        return self.log_margin + self.margin_slope * task_difficulty

    def threshold(self, affordable: NDArray[np.bool_]) -> NDArray[np.int64]:
        return np.ones(affordable.shape[:-1], np.int64)

    def scores(self, chances: Floats, costs: Floats) -> Floats:
        return chances


@dataclass(frozen=True)
class RandomPolicy(PaperPolicy):
    """ifBO's MFPI-random: each decision draws its horizon and its threshold."""

    def horizons(self, config_difficulty: Floats, rng: Generator) -> Floats:
        return rng.uniform(size=(*config_difficulty.shape[:-1], 1)) + 0 * config_difficulty

    def exponent(self, task_difficulty: Floats, rng: Generator) -> Floats:
        return rng.uniform(-4, -1, task_difficulty.shape)


POLICIES = {"default": Policy(), "paper": PaperPolicy(), "mfpi-random": RandomPolicy()}


def policy_named(policy: str | Policy) -> Policy:
    if isinstance(policy, Policy):
        return policy
    if not isinstance(policy, str) or policy not in POLICIES:
        raise DaboError(f"policy must be one of {', '.join(map(repr, POLICIES))}, got {policy!r}")
    return POLICIES[policy]
