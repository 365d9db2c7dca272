"""DA-PFN's answers about a batch of searches, as arrays [searches, rows, ...]."""

import numpy as np
from torch import Tensor

from dabo._models.dapfn.difficulty import hardness
from dabo._models.dapfn.history import History
from dabo._models.dapfn.network import DAPFN
from dabo._models.dapfn.tokens import DETAIL, anchors
from dabo._models.scale import FINENESS, fast_asinh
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
        self._answers: list[tuple[Floats, Tensor, Tensor]] = []
        self.best, self.spread = _array(history.scale.best), _array(history.scale.spread)
        self._room = (self.best - floors) / self.spread
        self.task_difficulty = _array(hardness(self._encoding.difficulty.task)[:, 0])
        self.config_difficulty = _array(hardness(self._encoding.difficulty.config))

    def chances(self, targets: Floats, margins: Floats) -> Floats:
        best, move = self.logits(targets)
        thresholds = -best.new_tensor(margins / FINENESS).asinh()
        chances = best.softmax(-1) @ self._network.best_bins.shares_below(thresholds).mT
        if self._ends_only:  # to pass at the target is also to pass by then
            moves = (thresholds[:, None] - anchors(self._encoding.history)) / DETAIL
            at_target = self._network.move_bins.cdfs(move.softmax(-1), fast_asinh(moves))
            chances = chances.minimum(at_target)
        return _array(chances) * (margins <= self._room[:, None])[:, None]

    @property
    def likeness(self) -> Floats | None:
        """Of the first search's earlier runs."""
        recalled = self._encoding.recalled
        return recalled and _array(recalled.likeness[0])

    def resolved(self, targets: Floats) -> Floats:
        return _array(self._network.correlation(self._query(targets)).square())

    def logits(self, targets: Floats) -> tuple[Tensor, Tensor]:
        for asked, best, move in self._answers:
            if np.array_equal(asked, targets):
                return best, move
        best, move = self._network.logits(self._query(targets[..., None])[:, :, 0])
        self._answers = [*self._answers[:2], (targets, best, move)]
        return best, move

    def move_logits(self, row: int, target: float) -> Tensor:
        """Of the first search. An answer that is on hand spares a pass of the heads."""
        known = (asked for asked, *_ in self._answers if asked[0, row] == target)
        return self.logits(next(known, np.full(self.config_difficulty.shape, target)))[1][0, row]

    def _query(self, targets: Floats) -> Tensor:
        return self._network.query(self._encoding, self._encoding.history.ends.new_tensor(targets))


def _array(values: Tensor) -> Floats:
    return values.cpu().double().numpy()
