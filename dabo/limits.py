"""What a study may spend, and the checks on the numbers that say so."""

import math
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dabo.errors import DaboError
from dabo.trials import Ledger


@dataclass(frozen=True)
class Limits:
    """A study's settings at one moment. `Study` describes each."""

    max_t: int | None
    budget: int | None
    grace_period: int
    start_all: bool
    unproposed: float
    """How many more configurations the space may supply: often none, or infinitely many."""
    spend_seconds: bool
    log_scale: bool
    # These change with every report, and are no reason by themselves to forecast again.
    seconds_left: float | None = field(compare=False)
    switch_seconds: float = field(compare=False)
    report_seconds: float = field(compare=False)

    @property
    def must_spend(self) -> bool:
        """Whether a budget ends the run, where otherwise the lack of hopeful trials does."""
        return self.budget is not None or (self.spend_seconds and self.seconds_left is not None)

    def promised(self, ledger: Ledger) -> NDArray[np.int64]:
        """The trials that must still get their first report."""
        return np.flatnonzero(ledger.having("new") & (ledger.required | self.start_all))

    def unassigned(self, ledger: Ledger) -> float:
        """Steps of the budget that are neither spent nor handed out."""
        if self.seconds_left is not None and self.seconds_left <= 0:
            return 0
        return math.inf if self.budget is None else self.budget - ledger.spent - ledger.reserved

    def free(self, ledger: Ledger) -> float:
        """Unassigned steps, less those held back for promised trials."""
        held = len(self.promised(ledger)) * max(ledger.stride, self.grace_period)
        return self.unassigned(ledger) - held

    def affordable_steps(
        self, spent: int, step_seconds: NDArray[np.float64] | None
    ) -> float | NDArray[np.float64]:
        """How much further a trial could get if it had all that is left."""
        steps = math.inf if self.budget is None else self.budget - spent
        if self.seconds_left is None or step_seconds is None:
            return steps
        return np.minimum(steps, np.floor(self.seconds_left / step_seconds))


def whole_number(name: str, value: Any, lowest: int = 1) -> int:
    is_whole = isinstance(value, Real) and not isinstance(value, bool) and value % 1 == 0
    if not is_whole or value < lowest:
        raise DaboError(f"{name} must be a whole number, {lowest} or more, got {value!r}")
    return int(value)
