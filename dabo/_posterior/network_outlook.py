"""DA-PFN's answers about a batch of searches, as arrays [searches, rows, ...]."""

import numpy as np
from torch import Tensor

from dabo._models.dapfn.difficulty import hardness
from dabo._models.dapfn.history import History
from dabo._models.dapfn.network import DAPFN, Logits
from dabo._models.scale import FINENESS
from dabo.policy import Floats


class NetworkOutlook:
    """Call it with gradients off. Targets are in full trials, and margins in spreads."""

    def __init__(
        self,
        network: DAPFN,
        history: History,
        floors: Floats | float = -np.inf,
        ends_only: bool = False,
    ) -> None:
        """`floors` [searches] are the lowest losses that can be. With `ends_only`, a threshold must
        be passed at the target, and not just by then."""
        self._ends_only = ends_only
        self._network, self._encoding = network, network(history)
        self._memory = history.memory
        self._answers: list[tuple[Floats, Logits]] = []
        self.best, self.spread = _array(history.scale.best), _array(history.scale.spread)
        self._incumbent = (_array(history.final_scale.best) - self.best) / self.spread
        self._room = (self.best - floors) / self.spread
        self.task_difficulty = _array(hardness(self._encoding.difficulty.task)[:, 0])
        self.config_difficulty = _array(hardness(self._encoding.difficulty.config))

    def chances(self, targets: Floats, margins: Floats) -> Floats:
        logits = self.logits(targets)
        chances = self._passing(logits.best, margins)
        if self._ends_only:  # to pass at the target is also to pass by then
            at_target = self._passing(logits.final, margins + self._incumbent[:, None])
            chances = chances.minimum(at_target)
        return _array(chances) * (margins <= self._room[:, None])[:, None]

    @property
    def likeness(self) -> Floats | None:
        """Of the first search's earlier runs. It is 0 for one that gives no hints."""
        recalled, memory = self._encoding.recalled, self._memory
        if not (recalled and memory):
            return None
        return _array(recalled.likeness.masked_fill(memory.moved, 0)[0])

    def resolved(self, targets: Floats) -> Floats:
        correlations = self._network.correlations(self._query(targets))
        return _array(correlations[..., int(self._ends_only)].square())

    def logits(self, targets: Floats) -> Logits:
        for asked, logits in self._answers:
            if np.array_equal(asked, targets):
                return logits
        logits = self._network.logits(self._query(targets[..., None])[:, :, 0])
        self._answers = [*self._answers[:2], (targets, logits)]
        return logits

    def move_logits(self, row: int, target: float) -> Tensor:
        """Of the first search. An answer that is on hand spares a pass of the heads."""
        known = (asked for asked, _ in self._answers if asked[0, row] == target)
        targets = next(known, np.full(self.config_difficulty.shape, target))
        return self.logits(targets).move[0, row]

    def _passing(self, logits: Tensor, margins: Floats) -> Tensor:
        thresholds = -logits.new_tensor(margins / FINENESS).asinh()
        return logits.softmax(-1) @ self._network.value_bins.shares_below(thresholds).mT

    def _query(self, targets: Floats) -> Tensor:
        return self._network.query(self._encoding, self._encoding.history.ends.new_tensor(targets))


def _array(values: Tensor) -> Floats:
    return values.cpu().double().numpy()
