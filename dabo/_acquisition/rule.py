"""DC-MFPI as a pure function of arrays, for one search or for a batch of them.

The scheduler and the training's simulated searches both call `acquire`. Lengths are shares of the
longest trial, and `Choices.prices` turns them into costs.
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
    """What a row would cost at the longest trial's length, in typical trials."""
    steps: int = 1000
    """Of a full trial. A horizon is a whole number of them."""
    ends_only: bool = False
    """If nothing before a trial's end counts, that is its horizon."""
    may_overrun: bool = False
    """If a trial that leads is finished whatever is `left`, that cuts no horizon short."""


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
    margins = policy.margins(outlook.task_difficulty, rng)
    shares = policy.horizons(outlook.config_difficulty, rng)
    shares = np.ones_like(shares) if choices.ends_only else shares
    horizons, chances, costs = attempts(outlook, choices, margins, shares, policy.waits)
    efforts = np.where(choices.open[..., None], costs / np.maximum(chances, 1e-30), np.inf)

    most = policy.efforts(outlook.task_difficulty, choices.left, choices.ends_only)
    chosen = policy.threshold(efforts.min(-2) <= most[..., None])[..., None]
    places = np.arange(margins.shape[-1])
    band = (chosen - policy.band <= places) & (places <= chosen)

    def at_chosen(values: Floats) -> Floats:
        return np.take_along_axis(values, chosen[..., None], -1)[..., 0]

    return Acquisition(
        policy,
        margin=np.take_along_axis(margins, chosen, -1)[..., 0],
        horizons=at_chosen(horizons),
        chances=at_chosen(chances),
        smoothed_chances=chances.mean(-1, where=band[..., None, :]),
        costs=at_chosen(costs),
        weights=choices.weights,
        gain_efforts=efforts[..., 0],
    )


def highest(
    scores: Floats, eligible: NDArray[np.bool_], preferences: list[NDArray[np.bool_]]
) -> int | None:
    """One search's best eligible row. Each preference narrows them, unless it would leave none."""
    for preferred in preferences:
        if (eligible & preferred).any():
            eligible = eligible & preferred
    return int(np.where(eligible, scores, -1).argmax()) if eligible.any() else None


def attempts(
    outlook: Outlook, choices: Choices, margins: Floats, shares: Floats | None, waits: bool = False
) -> list[Floats]:
    """Each row's horizon, probability and cost at each threshold: [..., rows, thresholds].

    If the policy `waits`, a row keeps its whole length where that gives more for each step. With no
    `shares` it does so in any case, however little is left to spend.
    """
    done, job = choices.done, np.maximum(choices.stops - choices.done, 1e-9)
    looks = looks_ahead(job, np.maximum(choices.ends - done, job))
    resolved = outlook.resolved(done[..., None] + looks)
    left = np.array(np.inf) if shares is None or choices.may_overrun else choices.left

    def attempt(share: Floats | float) -> list[Floats]:
        ahead = np.minimum(share * choices.ends, left[..., None] / choices.prices)
        horizons = np.rint((done + np.maximum(ahead, job)) * choices.steps) / choices.steps
        horizons = np.minimum(horizons, choices.ends)
        chances = outlook.chances(horizons, margins)
        within = np.minimum(looks, np.maximum(horizons - done, job)[..., None])
        costs = expected_steps(chances, within, resolved) * np.asarray(choices.prices)[..., None]
        return [np.broadcast_to(horizons[..., None], chances.shape), chances, costs]

    short = attempt(1 if shares is None else shares)
    if shares is None or not waits or (shares == 1).all():
        return short
    whole = attempt(1)
    pays_to_wait = whole[1] * short[2] > short[1] * whole[2]
    return [np.where(pays_to_wait, *both) for both in zip(whole, short, strict=True)]
