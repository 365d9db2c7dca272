"""Whether a further gain is worth its cost. It ends a search with no budget."""

from dataclasses import dataclass

import numpy as np

from dabo._acquisition.rule import Choices, Outlook, attempts
from dabo.policy import Floats, Policy

PRICE = 0.06
"""The gain, in spreads, that a typical trial should bring once a search has used its allowance."""
_MARGINS, _WIDEST_MARGIN = 32, 8
_LARGEST_GAIN = 1
"""No gain counts for more spreads. Beyond that, a forecast has only its far tail to go by."""


@dataclass(frozen=True)
class Prospects:
    """What each row may gain by its end, however little is left to spend."""

    margins: Floats
    chances: Floats
    """[rows, margins], and 0 for a row that has ended."""
    costs: Floats

    @classmethod
    def of(cls, policy: Policy, outlook: Outlook, choices: Choices) -> "Prospects":
        margins = np.geomspace(policy.least_gain or 1e-4, _WIDEST_MARGIN, _MARGINS)
        _, chances, costs = attempts(outlook, choices, margins, None)
        return cls(margins, chances * choices.open[:, None], costs)

    @property
    def rates(self) -> Floats:
        """[rows]: the most gain that each should bring for a typical trial's cost."""
        return (self.margins.clip(max=_LARGEST_GAIN) * self.chances / self.costs).max(-1)

    def pay(self, thoroughness: float) -> np.ndarray:
        return self.rates * thoroughness**2 >= PRICE
