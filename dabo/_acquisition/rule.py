"""DC-MFPI as a pure function of arrays, for one search or for a batch of them.

The scheduler, the training's simulated searches and the lock-step simulator all call `acquire`.
Lengths and costs are in full trials.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from dabo._acquisition.cost import expected_steps, looks_ahead
from dabo.policy import Floats, Policy


class Outlook(Protocol):
    """What the rule asks of a forecast."""

    @property
    def task_difficulty(self) -> Floats:
        """[...]"""

    @property
    def config_difficulty(self) -> Floats:
        """[..., rows]"""

    def chances(self, targets: Floats, margins: Floats) -> Floats:
        """[..., rows, thresholds]: of passing the best by `margins`, by `targets` [..., rows]."""

    def resolved(self, targets: Floats) -> Floats:
        """[..., rows, asked]: the share of the doubt about a row's result that `targets` remove."""


@dataclass(frozen=True)
class Choices:
    """The trials and untried configurations that could get the next job: [..., rows]."""

    done: Floats
    stops: Floats
    """Where the next job would end."""
    ends: Floats
    open: NDArray[np.bool_]
    """False for one that has ended."""
    left: Floats
    """[...]: what there is still to spend."""
    weights: Floats | float = 1
    """The prior over configurations."""
    prices: Floats | float = 1
    """What a step costs, beside a typical one."""
    steps: int = 1000
    """Of a full trial. A horizon is a whole number of them."""


@dataclass(frozen=True)
class Acquisition:
    policy: Policy
    margin: Floats
    """[...]: by how many spreads the threshold lies beyond the best value."""
    horizons: Floats
    chances: Floats
    """Of passing the threshold by the horizon."""
    smoothed_chances: Floats
    """Their mean over the policy's `band` of thresholds, which credits a near miss."""
    costs: Floats
    weights: Floats | float
    gain_efforts: Floats
    """What the least gain should cost from each row: its cost over its probability."""

    def scores(self, surcharges: Floats | float = 0) -> Floats:
        """What a decision maximises. `surcharges` are costs beside the steps, such as a switch."""
        return self.weights * self.policy.scores(self.smoothed_chances, self.costs + surcharges)


def acquire(
    policy: Policy, outlook: Outlook, choices: Choices, rng: np.random.Generator
) -> Acquisition:
    job = np.maximum(choices.stops - choices.done, 1e-9)
    ahead = choices.ends * policy.horizons(outlook.config_difficulty, rng)
    ahead = np.maximum(np.minimum(ahead, choices.left[..., None] / choices.prices), job)
    horizons = np.rint((choices.done + ahead) * choices.steps) / choices.steps
    horizons = np.minimum(horizons, choices.ends)
    margins = policy.margins(outlook.task_difficulty, rng)
    chances = outlook.chances(horizons, margins)

    looks = looks_ahead(job, np.maximum(horizons - choices.done, job))
    steps = expected_steps(chances, looks, outlook.resolved(choices.done[..., None] + looks))
    costs = steps * np.asarray(choices.prices)[..., None]
    efforts = np.where(choices.open[..., None], costs / np.maximum(chances, 1e-30), np.inf)

    affordable = efforts.min(-2) <= policy.efforts(outlook.task_difficulty, choices.left)[..., None]
    chosen = policy.threshold(affordable)[..., None]
    margin = np.take_along_axis(margins, chosen, -1)[..., 0]
    places = np.arange(margins.shape[-1])
    band = (chosen - policy.band <= places) & (places <= chosen)
    smoothed = chances.mean(-1, where=band[..., None, :])
    chances, costs = (
        np.take_along_axis(x, chosen[..., None], -1)[..., 0] for x in (chances, costs)
    )
    figures = horizons, chances, smoothed, costs, choices.weights, efforts[..., 0]
    return Acquisition(policy, margin, *figures)
